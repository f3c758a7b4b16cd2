"""Check options against a schema that is already settled."""

from koil.io._cells import key
from koil.io._labels import label_key
from koil.io._limits import MAX_CATEGORIES
from koil.io._names import Names
from koil.io._options import Options
from koil.io._schema import Schema, SparseLayout


def check_agreement(schema: Schema, options: Options) -> None:
    """Refuse options that a schema has already settled otherwise.

    Those that agree are allowed, so that a command can be run again with --resume.
    """
    if not isinstance(schema, Schema):
        raise TypeError("schema must be a Schema; Schema.from_dict makes one.")
    if options.features is not None:
        raise ValueError("Pass either schema or features, not both.")
    layout, classes = schema._layout, schema._classes
    agrees = {
        "positive": options.positive is None
        or label_key(options.positive) == label_key(classes.positive),
        "one_vs_rest": classes.one_vs_rest or not options.one_vs_rest,
        "blank_is_negative": classes.blank_is_negative or not options.blank_is_negative,
        "missing": {key(text) for text in options.missing} <= set(schema._missing),
    }
    if isinstance(layout, SparseLayout):
        agrees["n_features"] = (options.n_features or 0) <= layout.width
        agrees["index_base"] = options.index_base in (None, layout.base)
    else:
        header = Names(layout.names)
        roles = {column.name: column.kind for column in layout.columns}
        if layout.label is not None:
            roles[layout.label] = "label"

        def role(name: str) -> str | None:
            place = header.locate(name)
            return None if place is None else roles.get(header.names[place])

        bound = options.max_categories or MAX_CATEGORIES
        agrees |= {
            "label": options.label is None or role(options.label) == "label",
            "ignore": not any(map(role, options.ignore)),
            "text": all(role(name) == "text" for name in options.text),
            "numeric": all(role(name) == "number" for name in options.numeric),
            "max_categories": all(c.n_one_hot <= bound for c in layout.columns),
        }
    for name, agreed in agrees.items():
        if not agreed:
            raise ValueError(
                f"--{name.replace('_', '-')} differs from how the model was trained, "
                "and cannot be changed. Leave it out, or train a new model."
            )
