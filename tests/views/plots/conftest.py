import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.close("all")  # those that an example left open
    yield
    pyplot.close("all")
