"""The rows of an Arrow dataset's files, read no further ahead than they are asked for.

Arrow's scanner decodes as fast as it can, whatever its read-ahead is set to, and
holds hundreds of megabytes for a slow consumer. The files' own readers do not.
"""

import copy
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq

_BUFFER = 2**16  # bytes for each Parquet column, which is otherwise read a row group at a time


def filter_of(dataset: ds.Dataset) -> ds.Expression | None:
    """Arrow has no public way to a dataset's filter, nor to a filtered dataset's fragments."""
    return getattr(dataset, "_scan_options", {}).get("filter")


def read_pieces(dataset: ds.Dataset, names: list[str], n_rows: int) -> Iterator[pa.Table]:
    """These columns of `dataset.to_table()`, in pieces of at most so many rows."""
    condition = filter_of(dataset)
    fragments = dataset.get_fragments() if condition is None else dataset._get_fragments(condition)
    schema = dataset.schema
    if condition is None:
        schema = pa.schema(map(schema.field, names))
    for fragment in fragments:
        constants = ds.get_partition_keys(fragment.partition_expression)
        for piece in _read(fragment, dataset.schema, schema.names, n_rows):
            piece = _conformed(piece, schema, constants)
            yield piece if condition is None else piece.filter(condition).select(names)
            del piece  # before the next is read


def _read(
    fragment: ds.Fragment, schema: pa.Schema, names: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    form = getattr(fragment, "format", None)
    if isinstance(form, ds.ParquetFileFormat) and not _is_encrypted(form):
        return _read_parquet(fragment, names, n_rows)
    if isinstance(form, ds.CsvFileFormat) and fragment.filesystem is not None:
        return _read_csv(fragment, schema, names, n_rows)
    if isinstance(form, ds.IpcFileFormat):
        return _read_arrow(fragment, n_rows)
    return fragment.to_batches(
        schema, names, batch_size=n_rows, batch_readahead=0, use_threads=False
    )


def _is_encrypted(form: ds.ParquetFileFormat) -> bool:
    options = form.default_fragment_scan_options
    try:
        return bool(options.parquet_decryption_config or options.decryption_properties)
    except (AttributeError, NotImplementedError):  # an Arrow without encryption
        return False


def _read_parquet(
    fragment: ds.ParquetFileFragment, names: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    options, stored = fragment.format.read_options, set(fragment.physical_schema.names)
    with fragment.open() as source:
        file = pq.ParquetFile(
            source,
            metadata=fragment.metadata,
            read_dictionary=list(stored & options.dictionary_columns),
            coerce_int96_timestamp_unit=options.coerce_int96_timestamp_unit,
            buffer_size=_BUFFER,
            pre_buffer=False,
        )
        # A reader of several row groups keeps some of each until it ends.
        for group in fragment.row_groups:
            columns = [name for name in names if name in stored]
            yield from file.iter_batches(n_rows, [group.id], columns, use_threads=False)


def _read_csv(
    fragment: ds.FileFragment, schema: pa.Schema, names: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    form, stored = fragment.format, fragment.physical_schema.names
    options = form.default_fragment_scan_options
    convert = copy.copy(options.convert_options)
    convert.column_types = schema
    convert.include_columns = [name for name in stored if name in names] or stored[:1]
    with fragment.filesystem.open_input_stream(fragment.path) as source:
        for block in pa.csv.open_csv(source, options.read_options, form.parse_options, convert):
            yield from _slices(block, n_rows)


def _read_arrow(fragment: ds.FileFragment, n_rows: int) -> Iterator[pa.RecordBatch]:
    with fragment.open() as source:
        file = pa.ipc.open_file(source)
        for block in range(file.num_record_batches):
            yield from _slices(file.get_batch(block), n_rows)


def _slices(block: pa.RecordBatch, n_rows: int) -> Iterator[pa.RecordBatch]:
    return (block.slice(start, n_rows) for start in range(0, len(block), n_rows))


def _conformed(piece: pa.RecordBatch, schema: pa.Schema, constants: dict) -> pa.Table:
    """A file may have other types than its dataset, and lack columns, which its path may give."""
    if piece.schema.equals(schema):
        return pa.Table.from_batches([piece], schema)
    stored = dict(zip(piece.schema.names, piece.columns, strict=True))
    columns = [
        stored[field.name].cast(field.type)
        if field.name in stored
        else pa.repeat(pa.scalar(constants.get(field.name), field.type), len(piece))
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
