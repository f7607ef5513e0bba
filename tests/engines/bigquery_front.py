"""The REST calls that BigQuery's client makes, answered by ZetaSQL in small pages.

ZetaSQL is Google's analyser and reference evaluator for the SQL that BigQuery speaks.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pyarrow.parquet
from zetasql import types as t
from zetasql.api import CatalogBuilder, TableBuilder
from zetasql.core import ZetaSqlLocalService

PAGE_ROWS = 1000
BYTES_PER_TABLE = 10**7
# By Arrow's name: ZetaSQL's type, the REST API's name for it, and the field that holds a value.
TYPES = {
    "bool": (t.TypeKind.TYPE_BOOL, "BOOLEAN", "bool_value"),
    "int64": (t.TypeKind.TYPE_INT64, "INTEGER", "int64_value"),
    "double": (t.TypeKind.TYPE_DOUBLE, "FLOAT", "double_value"),
    "string": (t.TypeKind.TYPE_STRING, "STRING", "string_value"),
    "decimal128(9, 2)": (t.TypeKind.TYPE_NUMERIC, "NUMERIC", "numeric_value"),
    "date32[day]": (t.TypeKind.TYPE_DATE, "DATE", "date_value"),
    "timestamp[us]": (t.TypeKind.TYPE_DATETIME, "DATETIME", "datetime_value"),
    "timestamp[us, tz=UTC]": (t.TypeKind.TYPE_TIMESTAMP, "TIMESTAMP", "timestamp_value"),
}
TYPES |= {"int16": TYPES["int64"], "float": TYPES["double"]}
REST_NAMES = {kind: name for kind, name, _ in TYPES.values()}


def fill(value, field, cell):
    if field == "timestamp_value":
        value.timestamp_value.FromDatetime(cell)
    elif field == "datetime_value":
        bits = 0
        for width, part in zip((14, 4, 5, 5, 6, 6), cell.timetuple(), strict=False):
            bits = bits << width | part
        value.datetime_value.bit_field_datetime_seconds = bits
    elif field == "numeric_value":
        value.numeric_value = int(cell * 10**9).to_bytes(16, "little", signed=True)
    else:
        setattr(value, field, pa.scalar(cell).value if field == "date_value" else cell)


class Evaluator:
    def __init__(self, folder):
        self.service, self.contents = ZetaSqlLocalService.get_instance(), {}
        language = t.LanguageOptions.maximum_features()
        language.product_mode = t.ProductMode.PRODUCT_EXTERNAL
        language.supported_statement_kinds = [t.ResolvedNodeKind.RESOLVED_QUERY_STMT]
        catalog = CatalogBuilder("shop")
        catalog.with_builtin_functions(t.ZetaSQLBuiltinFunctionOptions(language_options=language))
        for path in Path(folder).glob("*.parquet"):
            table, declared = pyarrow.parquet.read_table(path), TableBuilder(path.stem)
            for column in table.schema:
                declared.add_column(column.name, TYPES[str(column.type)][0])
            catalog.add_table(declared.build())
            self.contents[path.stem] = self.content(table)
        self.request = t.EvaluateQueryRequest(
            options=t.AnalyzerOptions(language_options=language), simple_catalog=catalog.build()
        ).to_proto()

    def content(self, table):
        content = t.TableContent().to_proto()
        fields = [TYPES[str(column.type)][2] for column in table.schema]
        for cells in table.to_pylist():
            row = content.table_data.row.add()
            for field, cell in zip(fields, cells.values(), strict=True):
                value = row.cell.add()
                if cell is not None:
                    fill(value, field, cell)
        return content

    def tables_in(self, query):
        return [name for name in self.contents if f"`{name}`" in query or f"from {name}" in query]

    def run(self, query):
        """The REST API's schema and rows."""
        # BigQuery documents these names for INT64, which ZetaSQL lacks.
        self.request.sql = re.sub(r" AS (BIG)?INT\)", " AS INT64)", query)
        self.request.table_content.clear()
        for name in self.tables_in(query):
            self.request.table_content[name].CopyFrom(self.contents[name])
        answer = self.service.wasm_client.call_grpc_func(
            "ZetaSqlLocalService_EvaluateQuery", self.request, t.EvaluateQueryResponse._PROTO_CLASS
        )
        names = [column.name for column in answer.prepared.columns if column.name]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"Duplicate column names in the result are not supported: {repeated}")
        fields = [
            {"name": column.name or f"f{index}_", "type": REST_NAMES[column.type.type_kind]}
            for index, column in enumerate(answer.prepared.columns)
        ]
        rows = [
            {"f": [{"v": spelt(cell)} for cell in row.cell]}
            for row in answer.content.table_data.row
        ]
        return {"fields": fields}, rows


def spelt(value):
    field = value.WhichOneof("value")
    cell = field and getattr(value, field)
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = job["configuration"]["query"]
        billed = BYTES_PER_TABLE * len(EVALUATOR.tables_in(asked["query"]))
        job |= {"status": {"state": "DONE"}, "statistics": {"query": {"totalBytesBilled": billed}}}
        try:
            schema, rows = EVALUATOR.run(asked["query"])
        except Exception as error:
            cause = {"reason": "invalidQuery", "message": str(error)}
            return self.reply(
                {"error": {"code": 400, "message": str(error), "errors": [cause]}}, 400
            )
        job["statistics"]["query"]["schema"] = schema
        if billed > int(asked.get("maximumBytesBilled", billed)):
            cause = {"reason": "bytesBilledLimitExceeded", "message": "Query exceeded limit"}
            job["status"] |= {"errorResult": cause, "errors": [cause]}
        JOBS[job["jobReference"]["jobId"]] = job, schema, rows
        return self.reply(job)

    def do_GET(self):
        address = urlsplit(self.path)
        if address.path == "/jobs":
            return self.reply([job for job, _, _ in JOBS.values()])
        kind, name = re.search("/(jobs|queries)/([^/]+)$", address.path).groups()
        job, schema, rows = JOBS[name]
        if kind == "jobs":
            return self.reply(job)
        options = dict(parse_qsl(address.query))
        start = int(options.get("pageToken", 0))
        end = start + min(int(options.get("maxResults", PAGE_ROWS)), PAGE_ROWS)
        page = {"jobReference": job["jobReference"], "jobComplete": True, "schema": schema}
        page |= {"totalRows": len(rows), "rows": rows[start:end]}
        return self.reply(page | ({"pageToken": str(end)} if end < len(rows) else {}))

    def reply(self, answer, status=200):
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    EVALUATOR, JOBS = Evaluator(sys.argv[2]), {}
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
