"""Tools whose results feed each other, over made-up data.

fnextract ask "What is the harbour fee at the home port of the ship Maren?" --tools examples/harbour.py
"""

_CAPTAINS = {"Ida Berg": "Maren", "Tom Reyes": "Gannet"}
_HOME_PORTS = {"Maren": "Oban", "Gannet": "Vigo"}
_FEES = {"Oban": 42.0, "Vigo": 35.5}


def ship_of(captain: str) -> str:
    """The name of a captain's ship."""
    return _look_up(_CAPTAINS, captain, "captain")


def home_port(ship: str) -> str:
    """The name of a ship's home port."""
    return _look_up(_HOME_PORTS, ship, "ship")


def harbour_fee(port: str) -> float:
    """The harbour fee at a port, in euros."""
    return _look_up(_FEES, port, "port")


def _look_up(table, key, key_type):
    if key not in table:
        raise ValueError(f"{key!r} is not the name of a {key_type}.")
    return table[key]
