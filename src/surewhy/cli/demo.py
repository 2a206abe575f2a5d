"""`surewhy demo`."""

import click

from surewhy.cli.terminal import show


@click.command()
def command() -> None:
    """See what surewhy does, on simulated loans."""
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    from surewhy.cli.applicants import simulate
    from surewhy.explaining import explain

    rows, outcomes = simulate(3_000)
    train, fresh = rows[:2_000], rows[2_000:]
    encoder = make_column_transformer((OrdinalEncoder(), ["sex", "housing"]), remainder="passthrough")
    model = make_pipeline(encoder, GradientBoostingClassifier(random_state=0)).fit(train, outcomes[:2_000])
    show("Boosted trees, trained on 2,000 simulated loans. Why were these applicants denied?\n")
    show(explain(model, fresh[model.predict(fresh) == "defaulted"][:2], train))
