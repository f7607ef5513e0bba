"""ClickHouse's HTTP interface in front of chDB, which is its engine without the server."""

import re
import sys
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

from tests.engines.servers import PASSWORD

_OF_THE_SERVER = re.compile(
    "database|query|query_id|session_id|wait_end_of_query|client_protocol_version|.*http.*"
)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query))
        query = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if (
            self.headers["Authorization"]
            != f"Basic {b64encode(f'owner:{PASSWORD}'.encode()).decode()}"
        ):
            return self.refuse("Code: 516. DB::Exception: owner: Authentication failed")
        with closing(chdb.connect(sys.argv[2])) as session:
            try:
                for name, value in options.items():
                    if not _OF_THE_SERVER.fullmatch(name):
                        session.query(f"SET {name} = '{value}'")
                form = "Native" if query.endswith("FORMAT Native") else "TabSeparated"
                answer = session.query(query or options["query"], form)
            except RuntimeError as error:
                return self.refuse(str(error))
            summary = f'{{"read_bytes": "{answer.storage_bytes_read()}"}}'
            return self.reply(200, answer.bytes(), "X-ClickHouse-Summary", summary)

    def refuse(self, message):
        code = re.search(r"Code: (\d+)", message)[1]
        self.reply(500, message.encode(), "X-ClickHouse-Exception-Code", code)

    def reply(self, status, body, header, value):
        self.send_response(status)
        self.send_header(header, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    with closing(chdb.connect(sys.argv[2])):  # Keeps the engine up between requests.
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
