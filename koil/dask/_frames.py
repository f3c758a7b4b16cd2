"""The answer for a DataFrame; apart, because arrays need no pandas."""

import dask.dataframe as dd


class Probabilities(dd.DataFrame):
    """Has a column named by each class; in Parquet, the names must become text."""

    def to_parquet(self, path: object, **options: object) -> object:
        return self.rename(columns=str).to_parquet(path, **options)
