"""Time to equal error on real models, beside lime, shap and captum, and the share that is not the model's.

python -m benchmarks.baseline.timing calls   finds the calls each tool needs, on the tabulated model
python -m benchmarks.baseline.timing text    times each tool at those calls on DistilBERT
python -m benchmarks.baseline.timing image   the same on ResNet-18
python -m benchmarks.baseline.timing own     times surewhy's own work at 512 calls
python -m benchmarks.baseline.timing large   the same for 500 features and 50,000 calls

lime estimates something of its own, so its error is taken against its own limit, and matched with that of
surewhy's LIME against its limit. shap's Partition explainer is timed at surewhy's calls, without an error.
"""

import json
import sys
import time
import warnings

import numpy as np
import torch

import surewhy as sw
from benchmarks import networks
from benchmarks.baseline import build_games
from benchmarks.baseline.games import Game, load_games
from benchmarks.baseline.peers import kernel, relative_error
from benchmarks.datasets import CACHE
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator

CALLS = CACHE / "baseline_equal_error_calls.json"
GAMES = {"text": "extra_text_meal", "image": "extra_image_motorcycle"}
WORDS = np.array(build_games.MEAL.split())
BUDGET, SEEDS, BATCH = 256, 12, 32


class Clocked:
    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments, **options):
        start = time.perf_counter()
        outputs = self.function(*arguments, **options)
        self.seconds += time.perf_counter() - start
        return outputs


def seconds(function, *arguments, **options):
    clocked = Clocked(function)
    clocked(*arguments, **options)
    return clocked.seconds


def captum_kernel(forward, inputs, calls, seed, **options):
    from captum.attr import KernelShap

    torch.manual_seed(seed)
    options |= {"n_samples": calls, "perturbations_per_eval": BATCH, "return_input_shape": False}
    return KernelShap(forward).attribute(inputs, **options)[0].cpu().numpy()


def lime_text(score, calls, seed):
    from lime.lime_text import LimeTextExplainer

    explainer = LimeTextExplainer(random_state=seed, feature_selection="none")
    found = explainer.explain_instance(" ".join(WORDS), lambda x: score(x)[:, None], [0], num_samples=calls)
    return np.array([weight for _, weight in sorted(found.local_exp[0])])


def lime_image(score, picture, segments, calls, seed):
    from lime import lime_image as module

    module.tqdm = iter
    found = module.LimeImageExplainer(random_state=seed, feature_selection="none").explain_instance(
        picture, lambda x: score(x)[:, None], [0], hide_color=0, top_labels=None, num_samples=calls,
        batch_size=BATCH, segmentation_fn=lambda _: segments,
    )  # fmt: skip
    return np.array([weight for _, weight in sorted(found.local_exp[0])])


def calls_needed(estimate, truth, wanted):
    """Interpolated between doublings, on logarithmic scales."""
    calls, errors = [], []
    while not errors or errors[-1] > wanted:
        calls.append(2 * calls[-1] if calls else BUDGET // 2)
        errors.append(np.mean([relative_error(estimate(calls[-1], seed), truth) for seed in range(SEEDS)]))
    return round(np.exp(np.interp(-np.log(wanted), -np.log(errors), np.log(calls))))


def find_calls(kind):
    (game,) = load_games(GAMES[kind])
    ones, strip = np.ones(game.d), np.arange(game.d)[None]

    def ours(method, truth):
        runs = (
            sw.explain(game, ones, sw.Array(0), method=method, budget=BUDGET, rng=s) for s in range(SEEDS)
        )
        return np.mean([relative_error(run.values[0], truth) for run in runs])

    def lime(calls, seed):
        if kind == "text":
            return lime_text(lambda texts: game([np.isin(WORDS, one.split()) for one in texts]), calls, seed)
        return lime_image(lambda x: game(x[:, 0, :, 0]), np.ones((1, game.d, 3)), strip, calls, seed)

    def captum(calls, seed):
        return captum_kernel(lambda x: torch.tensor(game(x.numpy())), torch.ones(1, game.d), calls, seed)

    error = ours("shapley", game.truth)
    return {
        "shap Kernel": calls_needed(lambda calls, seed: kernel(game, calls, seed), game.truth, error),
        "captum KernelShap": calls_needed(captum, game.truth, error),
        "lime": calls_needed(lime, lime(150_000, SEEDS), ours("lime", game.lime_limit())),
    }


def shap_kernel(score_masks, d, calls):
    import shap

    shap.KernelExplainer(score_masks, np.zeros((1, d))).shap_values(
        np.ones(d), nsamples=calls, l1_reg=False, silent=True
    )


def text_tools():
    import shap
    from transformers import pipeline

    classifier, sentence = pipeline("text-classification", networks.SENTIMENT), " ".join(WORDS)

    def score(texts):  # the peers get the same length-sorted batches that surewhy makes
        return Evaluator(adapt(classifier))(list(map(str, texts)))[:, 1]

    def score_masks(masks):
        return score([" ".join(WORDS[np.asarray(mask) > 0]) for mask in masks])

    return {
        "surewhy": lambda calls: sw.explain(classifier, sentence, budget=calls),
        "surewhy LIME": lambda calls: sw.explain(classifier, sentence, method="lime", budget=calls),
        "shap Kernel": lambda calls: shap_kernel(score_masks, len(WORDS), calls),
        "captum KernelShap": lambda calls: captum_kernel(
            lambda x: torch.tensor(score_masks(x)), torch.ones(1, len(WORDS)), calls, 0
        ),
        "lime": lambda calls: lime_text(score, calls, 0),
        "shap Partition": lambda calls: shap.Explainer(score, shap.maskers.Text(r"\W+"))(
            [sentence], max_evals=calls, silent=True
        ),
    }


def image_tools():
    import shap

    picture, segments = build_games.segmented("motorcycle")
    network, masker = networks.resnet(), sw.Image(segments, fill=0)
    column, where = int(network(picture[None]).argmax()), torch.tensor(segments)
    last = picture.permute(1, 2, 0).numpy()

    @torch.no_grad()
    def score(batch):
        return torch.cat([network(part.contiguous()).softmax(1)[:, column] for part in batch.split(BATCH)])

    def score_last(batch):
        return score(torch.tensor(batch, dtype=torch.float32).permute(0, 3, 1, 2)).numpy()

    def score_masks(masks):
        return score(picture * torch.tensor(masks, dtype=torch.float32)[:, None, where]).numpy()

    model = sw.Probabilities(network)
    return {
        "surewhy": lambda calls: sw.explain(model, picture, masker, budget=calls),
        "surewhy LIME": lambda calls: sw.explain(model, picture, masker, method="lime", budget=calls),
        "shap Kernel": lambda calls: shap_kernel(score_masks, segments.max() + 1, calls),
        "captum KernelShap": lambda calls: captum_kernel(
            score, picture[None], calls, 0, feature_mask=where[None, None]
        ),
        "lime": lambda calls: lime_image(score_last, last, segments, calls, 0),
        "shap Partition": lambda calls: shap.Explainer(
            score_last, shap.maskers.Image(np.zeros(last.shape), last.shape)
        )(last[None], max_evals=calls, batch_size=BATCH, silent=True),
    }


def time_tools(kind):
    needed, tools = json.loads(CALLS.read_text())[kind], text_tools() if kind == "text" else image_tools()
    for name, tool in tools.items():
        tool(64)  # imports and first-call costs
        calls = needed.get(name, BUDGET)
        # A peer's time is linear in its calls, so a long run is cut short and scaled.
        taken = seconds(tool, min(calls, 1024)) * max(calls / 1024, 1)
        print(f"{kind}: {name:18} {calls:6} calls {taken:7.2f} s", flush=True)


def time_own_work():
    from transformers import pipeline

    for game in (
        load_games("design_text_film")[:1]
        + load_games("design_picture_digit2")[:1]
        + load_games("heldout_forest_synthetic120")
    ):
        runs = [seconds(sw.explain, game, np.ones(game.d), sw.Array(0), budget=512, rng=s) for s in range(6)]
        print(f"{game.d} features, a model that costs nothing: {np.median(runs[1:]):.3f} s")
    classifier, network = pipeline("text-classification", networks.SENTIMENT), networks.resnet()
    picture = networks.normalised(networks.photograph("chelsea"))
    for name, model, module, inputs, masker in (
        ("DistilBERT", classifier, classifier.model, " ".join(WORDS), None),
        ("ResNet-18", sw.Probabilities(network), network, picture, sw.Image()),
    ):
        sw.explain(model, inputs, masker, budget=80)
        module.forward = Clocked(module.forward)
        total = seconds(sw.explain, model, inputs, masker, budget=512)
        rest = total - module.forward.seconds
        print(f"{name}: {total:.2f} s, of which {rest:.3f} s ({rest / total:.1%}) outside the forward passes")


def time_large():
    """1,500 rules on three features each, so the truth is exact."""
    rng, needs = np.random.default_rng(0), np.zeros((1500, 500))
    for need in needs:
        need[rng.choice(500, 3, replace=False, p=np.diff(np.linspace(0, 1, 501) ** 0.5))] = rng.choice(
            [-1, 1], 3
        )
    game = Game("rules", needs=needs, leaves=rng.normal(size=1500))
    for method in ("shapley", "bayesshap"):
        model, start = Clocked(game), time.perf_counter()
        row = sw.explain(model, np.ones(500), sw.Array(0), method=method, budget=50_000)[0]
        own, covered = (
            time.perf_counter() - start - model.seconds,
            np.abs(row.values - game.truth) <= row.half_width,
        )
        error = relative_error(row.values, game.truth)
        print(f"{method}: {own:.1f} s, error {error:.5f}, coverage {covered.mean():.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "calls":
        CALLS.write_text(json.dumps({kind: find_calls(kind) for kind in GAMES}))
        print(CALLS.read_text())
    elif sys.argv[1] == "own":
        time_own_work()
    elif sys.argv[1] == "large":
        time_large()
    else:
        time_tools(sys.argv[1])
