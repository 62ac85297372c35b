"""Parquet files."""

import pandas as pd
import pyarrow
import pyarrow.parquet

from glmmkit.data.source import Source


def read(source: Source) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(source.raw))
    source.check_size(file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read().to_pandas(integer_object_nulls=True)  # long ids do not survive as floats
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame
