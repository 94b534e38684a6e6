"""A W&B server on loopback, with just enough for the real client."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.received.append(body)
        reply = {"exitcode": None, "limits": {}}
        if self.path == "/graphql":
            request = json.loads(body)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        elif self.path.endswith("file_stream"):
            lines = (
                json.loads(body).get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            )
            self.server.history += map(json.loads, lines)
        self.send_response(503 if self.server.is_down else self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_PUT = do_POST


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.history, self.runs, self.views, self.artifacts = [], [], {}, {}, []
        self.is_down = self.fails_after_first_run = False
        self.status = 200

    def answer(self, query, given):
        upload = {"uploadUrl": f"{self.url}/upload", "uploadHeaders": []}
        project = {"id": "p", "name": "recsys", "entity": {"id": "e", "name": "team"}}
        match re.search(r"(?:query|mutation)\s+(\w+)", query)[1]:
            case "UpsertBucket":
                run = self.runs.setdefault(given.get("name") or given["id"], {})
                run |= {key: value for key, value in given.items() if value}
                bucket = {"id": run["name"], "name": run["name"], "project": project}
                return {"upsertBucket": {"bucket": bucket, "inserted": True}}
            case "CreateRunFiles":
                self.is_down = self.fails_after_first_run
                files = [upload | {"name": name} for name in given["files"]]
                return {"createRunFiles": upload | {"runID": "r", "files": files}}
            case "CreateArtifact":
                self.artifacts.append(given["input"])
                artifact = {"id": "a", "state": "PENDING", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
            case "CreateArtifactManifest":
                manifest = {"id": "m", "file": upload | {"id": "f"}}
                return {"createArtifactManifest": {"artifactManifest": manifest}}
            case "CreateArtifactFiles":
                nodes = [
                    {"node": upload | {"artifact": {"id": "a"}}}
                    for _ in given["input"]["artifactFiles"]
                ]
                return {"createArtifactFiles": {"files": {"edges": nodes}}}
            case "ArtifactType":
                return {"project": {"artifact": None}}
            case "View":
                return {
                    "project": {"allViews": {"edges": [{"node": v} for v in self.views.values()]}}
                }
            case "UpsertView2":
                view = given | {"id": given.get("id") or f"view{len(self.views)}"}
                self.views[view["id"]] = view
                return {"upsertView": {"view": view, "inserted": True}}
        viewer = {
            "id": "v",
            "entity": "team",
            "username": "me",
            "flags": "{}",
            "teams": {"edges": []},
        }
        return {
            "viewer": viewer,
            "serverInfo": {"features": []},
            "upsertModel": {"project": project, "model": project},
        }


@contextmanager
def wandb_server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
