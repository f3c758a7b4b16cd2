"""Check options against a schema that is already settled."""

from koil._features.labels import identities
from koil._features.layouts import SparseLayout
from koil._features.limits import MAX_CATEGORIES
from koil._features.names import Names
from koil._features.schema import Schema
from koil.io._options import Options


def check_agreement(schema: Schema, options: Options) -> None:
    """Refuse options that a schema has already settled otherwise.

    Those that agree are allowed, so that a command can be run again to resume.
    """
    if not isinstance(schema, Schema):
        raise TypeError("schema must be a Schema; Schema.from_dict makes one.")
    if options.features is not None:
        raise ValueError("Pass either schema or features, not both.")
    layout, classes = schema._layout, schema._classes
    agrees = {"missing": set(options.missing_keys) <= set(schema._missing)}
    if classes is not None:
        positives, negatives = (
            identities(options.positive),
            identities(options.negative),
        )
        agrees |= {
            "positive": not positives or positives == identities(classes.positives),
            "negative": not negatives or negatives == identities(classes.negatives),
            "one_vs_rest": classes.one_vs_rest or not options.one_vs_rest,
            "blank_is_negative": classes.blank_is_negative
            or not options.blank_is_negative,
        }
    if isinstance(layout, SparseLayout):
        agrees["n_features"] = (options.n_features or 0) <= layout.width
        agrees["index_base"] = options.index_base in (None, layout.base)
    else:
        header = Names(layout.names)
        roles = {column.name: column.short_kind for column in layout.columns}
        if layout.label is not None:
            roles[layout.label] = "label"

        def role(name: str) -> str | None:
            place = header.locate(name)
            return None if place is None else roles.get(header.names[place])

        cased = Names([column.name for column in layout.columns if column.keep_case])
        is_unlabelled = layout.label is None and schema.version > 1
        bound = options.max_categories or MAX_CATEGORIES
        agrees |= {
            "label": options.label is None
            or is_unlabelled
            or role(options.label) == "label",
            "ignore": not any(map(role, options.ignore)),
            "text": all(role(name) == "category" for name in options.text),
            "numeric": all(role(name) == "number" for name in options.numeric),
            "words": all(role(name) == "words" for name in options.words),
            "time": options.time is None or role(options.time) == "clock",
            "keep_case": all(cased.locate(n) is not None for n in options.case_names),
            "max_categories": all(c.n_one_hot <= bound for c in layout.columns),
        }
    for name, agreed in agrees.items():
        if not agreed:
            raise ValueError(
                f"`{name}=` differs from how the model was trained, "
                "and cannot be changed. Leave it out, or train a new model."
            )
