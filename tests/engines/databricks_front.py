"""The calls that Databricks' driver makes, answered by open-source Spark, in small pages."""

import json
import ssl
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pyarrow as pa
from databricks.sql.thrift_api.TCLIService import TCLIService
from databricks.sql.thrift_api.TCLIService import ttypes as t
from pyspark.sql.connect.session import SparkSession
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from tests.engines.servers import PASSWORD

OK = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
PAGE_ROWS = 1000
SETTINGS = {"TIMEZONE": "spark.sql.session.timeZone", "ANSI_MODE": "spark.sql.ansi.enabled"}


def identifier():
    return t.THandleIdentifier(uuid4().bytes, uuid4().bytes)


class Warehouse:
    def __init__(self):
        self.sessions, self.running, self.sent, self.pool = {}, {}, {}, ThreadPoolExecutor()

    def OpenSession(self, request):
        handle = t.TSessionHandle(identifier())
        session = self.sessions[handle.sessionId.guid] = SparkSession.builder.remote(
            sys.argv[2]
        ).create()
        for name, setting in SETTINGS.items():
            session.conf.set(setting, request.configuration[name])
        return t.TOpenSessionResp(OK, t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7, handle)

    def CloseSession(self, request):
        self.sessions.pop(request.sessionHandle.sessionId.guid).stop()
        return t.TCloseSessionResp(OK)

    def ExecuteStatement(self, request):
        session = self.sessions[request.sessionHandle.sessionId.guid]
        handle = t.TOperationHandle(identifier(), t.TOperationType.EXECUTE_STATEMENT, True)
        future = self.pool.submit(lambda: session.sql(request.statement).toArrow())
        self.running[handle.operationId.guid] = future, session
        return t.TExecuteStatementResp(OK, handle)

    def future(self, request):
        return self.running[request.operationHandle.operationId.guid][0]

    def GetOperationStatus(self, request):
        future, states = self.future(request), t.TOperationState
        if not wait([future], 0.2).done:
            return t.TGetOperationStatusResp(OK, states.RUNNING_STATE)
        if error := future.exception():
            return t.TGetOperationStatusResp(OK, states.ERROR_STATE, displayMessage=str(error))
        return t.TGetOperationStatusResp(OK, states.FINISHED_STATE)

    def GetResultSetMetadata(self, request):
        schema = self.future(request).result().schema
        unused = t.TTypeDesc([t.TTypeEntry(t.TPrimitiveTypeEntry(t.TTypeId.STRING_TYPE))])
        columns = [t.TColumnDesc(name, unused, index) for index, name in enumerate(schema.names)]
        return t.TGetResultSetMetadataResp(
            OK,
            t.TTableSchema(columns),
            resultFormat=t.TSparkRowSetType.ARROW_BASED_SET,
            arrowSchema=schema.serialize().to_pybytes(),
        )

    def FetchResults(self, request):
        table, operation = self.future(request).result(), request.operationHandle.operationId.guid
        start = self.sent.get(operation, 0)
        page = table.slice(start, PAGE_ROWS)
        self.sent[operation] = start + len(page)
        batches = [
            t.TSparkArrowBatch(pa.RecordBatch.serialize(batch).to_pybytes(), len(batch))
            for batch in page.to_batches()
        ]
        return t.TFetchResultsResp(
            OK,
            hasMoreRows=start + len(page) < len(table),
            results=t.TRowSet(start, [], arrowBatches=batches),
            resultSetMetadata=self.GetResultSetMetadata(request),
        )

    def CancelOperation(self, request):
        self.running[request.operationHandle.operationId.guid][1].interruptAll()
        return t.TCancelOperationResp(OK)

    def CloseOperation(self, request):
        return t.TCloseOperationResp(OK)


class Handler(BaseHTTPRequestHandler):
    processor = TCLIService.Processor(Warehouse())

    def do_GET(self):
        """Says where a service principal gets its token."""
        root = f"https://{self.headers['Host']}/oidc"
        endpoints = {"authorization_endpoint": root, "token_endpoint": f"{root}/token"}
        self.reply(200, json.dumps(endpoints | {"oidc_endpoint": root}).encode())

    def do_POST(self):
        asked, answer = self.rfile.read(int(self.headers["Content-Length"])), TMemoryBuffer()
        if self.path == "/oidc/token":
            is_known = (
                self.headers["Authorization"] == f"Basic {b64encode(b'client:sesame').decode()}"
            )
            token = {"access_token": PASSWORD, "token_type": "Bearer", "expires_in": 3600}
            return self.reply(200 if is_known else 401, json.dumps(token).encode())
        is_known = self.headers["Authorization"] == f"Bearer {PASSWORD}"
        if is_known:
            self.processor.process(TBinaryProtocol(TMemoryBuffer(asked)), TBinaryProtocol(answer))
        return self.reply(200 if is_known else 403, answer.getvalue())

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*sys.argv[3:5])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
