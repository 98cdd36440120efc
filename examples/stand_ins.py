"""Mocks of a joke service and for Tavily's web search, with invented content, on this machine only."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

JOKES = {
    "programming": "My code has no bugs. It has tenants, and they have rights.",
    "pun": "The lighthouse keeper quit. He wanted lighter housekeeping.",
    "spooky": "The ghost failed as a liar, being too transparent.",
}
PAGES = [
    {
        "title": "Skerry Point Lighthouse",
        "url": "https://coast.example/skerry-point",
        "content": "Skerry Point Lighthouse was built in 1874. It is 38 metres tall.",
    },
    {
        "title": "Ferries to Holm",
        "url": "https://ferries.example/holm",
        "content": "Ferries to Holm leave at 9:15 and 16:40 daily.",
    },
]


def extract_keywords(text):
    return {word.strip(".,?").lower() for word in text.split() if len(word) > 3}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        category = urlsplit(self.path).path.removeprefix("/joke/").lower()
        if category in JOKES:
            self.send_json(200, {"type": "single", "joke": JOKES[category]})
        else:
            self.send_json(404, {"message": f"The categories are {', '.join(JOKES)}."})

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        results = [
            {**page, "score": 1.0}
            for page in PAGES
            if extract_keywords(query) & extract_keywords(page["content"])
        ]
        self.send_json(200, {"query": query, "results": results})

    def send_json(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def start():
    """Serve `GET /joke/CATEGORY` and `POST /search` until the program ends, and return the address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
