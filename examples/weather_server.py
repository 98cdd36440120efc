"""A mock of a weather service, with invented readings. It listens on this machine only.

    python examples/weather_server.py [PORT]

It serves weather.yaml, and also answers the forecast requests of Open-Meteo's spec.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PLACES = {
    "berlin": (52.52, 13.41),
    "new york": (40.71, -74.01),
    "oslo": (59.91, 10.75),
    "seoul": (37.57, 126.98),
}
READINGS = {"temperature": (11.5, "°C"), "wind_speed": (23.0, "km/h"), "precipitation": (0.4, "mm")}
DEFAULT_VARIABLES = ["temperature_2m", "wind_speed_10m", "precipitation"]


def find_place(query):
    name = query["name"][0]
    if name.lower() not in PLACES:
        return 404, {"reason": f"No place is named {name}. Known: {', '.join(map(str.title, PLACES))}"}
    latitude, longitude = PLACES[name.lower()]
    return 200, {"name": name.title(), "latitude": latitude, "longitude": longitude}


def get_forecast(query):
    body = {"latitude": float(query["latitude"][0]), "longitude": float(query["longitude"][0])}
    periods = [period for period in ("current", "minutely_15", "hourly", "daily") if period in query]
    for period in periods or ["current"]:
        for variable in ",".join(query.get(period, DEFAULT_VARIABLES)).split(","):
            value, unit = next((reading for name, reading in READINGS.items() if name in variable), (0, ""))
            body.setdefault(period, {})[variable] = value if period == "current" else [value]
            body.setdefault(f"{period}_units", {})[variable] = unit
    return 200, body


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        route = {"/v1/places": find_place, "/v1/forecast": get_forecast}.get(url.path)
        try:
            status, body = route(parse_qs(url.query)) if route else (404, {"reason": "No such path"})
        except (KeyError, ValueError) as error:
            status, body = 400, {"reason": f"A parameter is missing or wrong: {error}"}
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def start():
    """Serve on a free port until the program ends, and return the address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8765
    print(f"Serving on http://127.0.0.1:{port}", flush=True)
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
