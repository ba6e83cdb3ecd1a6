"""Labels are drawn as plain text."""

from pathlib import Path

from graphrl.experiments import charts


def test_a_dollar_sign_is_a_dollar_sign():
    figure, (axes,) = charts.panels(1)
    axes.plot([0, 1], label=r"from $\no to $5")
    axes.set_ylabel("$_$")
    charts.legend(figure)
    charts.save(figure, Path("costs.svg"))
    assert r"from $\no to $5" in Path("costs.svg").read_text()
