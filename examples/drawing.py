"""Drawing tools. Each returns a matplotlib figure, which stays in `outcome.calls`.

fnextract ask "Draw a red circle and a blue square." --tools examples/drawing.py
"""

from typing import Literal

from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

Colour = Literal["black", "red", "green", "blue", "yellow", "orange", "purple"]


def plot_points(x: list[float], y: list[float]) -> Figure:
    """Plot points on a chart.

    Args:
        x: The x value of each point.
        y: The y value of each point.
    """
    figure = Figure()
    figure.subplots().plot(x, y, marker="o")
    return figure


def draw_circle(colour: Colour = "black", radius: float = 1) -> Figure:
    """Draw a circle."""
    return _create_figure(Circle((0, 0), radius, color=colour))


def draw_square(colour: Colour = "black", side: float = 1) -> Figure:
    """Draw a square."""
    return _create_figure(Rectangle((0, 0), side, side, color=colour))


def _create_figure(shape: Circle | Rectangle) -> Figure:
    figure = Figure()
    axes = figure.add_subplot(aspect="equal")
    axes.add_patch(shape)
    axes.autoscale()
    return figure
