from click.testing import CliRunner

import surewhy as sw
from surewhy.cli.main import main

MODELS = """
def alarm(texts):
    return [float("Fact 31 " in text) for text in texts]

def overlap(pairs):
    return [len(set(first.split()) & set(second.split())) for first, second in pairs]
"""


def run(folder, model, data, options):
    (folder / "models.py").write_text(MODELS)
    paths = [f"{folder}/models.py:{model}", str(folder / data), "-o", str(folder / "e.surewhy")]
    result = CliRunner().invoke(main, ["explain", *paths, *options.split()])
    assert result.exit_code == 0, result.output
    return sw.load(folder / "e.surewhy"), result.output


def test_screening(tmp_path):
    (tmp_path / "long.txt").write_text(" ".join(f"Fact {i} holds." for i in range(80)))
    result, _ = run(tmp_path, "alarm", "long.txt", "--method screen --units sentences --top 1 --budget 32")
    assert result[0].feature_names == ("Fact 31 holds.", "the rest")


def test_pairs_and_their_summary_by_word(tmp_path):
    (tmp_path / "pairs.csv").write_text("query,passage\n" + "red car,red bus\n" * 6)
    result, output = run(tmp_path, "overlap", "pairs.csv", "--text-column query --pair-column passage")
    assert result[0].values.round(9).tolist() == [0.5, 0, 0.5, 0]
    assert output.partition("Mean absolute attribution")[2].splitlines()[1].split()[:2] == ["red", "1.00"]
