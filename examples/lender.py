"""A lender's whole job: train a scorecard, audit its refusals, hand over the evidence, and gate a release.

Run it as ``python examples/lender.py FOLDER``. The applications are simulated.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import flipbound

CUT_OFF = 0.25  # refuse from this probability of default up
POLICY = 3  # a decision should need at least this many flips


def simulated_loans(n):
    rng = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "income": rng.lognormal(10.6, 0.45, n).round(-2),
            "debt_ratio": rng.beta(2, 5, n).round(2),
            "years_employed": rng.gamma(2, 3, n).round(),
            "late_payments": rng.poisson(0.5, n),
            "purpose": rng.choice(["car", "home", "education", "business"], n, p=[0.45, 0.3, 0.15, 0.1]),
            "housing": rng.choice(["rent", "own", "family"], n),
        },
        index=pd.Index([f"L{i:05}" for i in range(n)], name="loan"),
    )
    risk = 4 * loans.debt_ratio + 0.8 * loans.late_payments - 0.1 * loans.years_employed - np.log(loans.income / 4e4)
    risk += 0.7 * (loans.purpose == "business") - 0.5 * (loans.housing == "own") + rng.logistic(size=n)
    loans.loc[rng.random(n) < 0.06, "income"] = np.nan
    return loans.assign(
        outcome=np.where(risk > 2.4, "default", "repaid"),
        keyed_in=rng.random(n) < 0.4,  # the other outcomes come from the ledger, which staff cannot edit
        weight=np.linspace(0.5, 1.5, n),  # recent loans count for more
    )


def main(folder):
    loans = simulated_loans(3030)
    numbers, categories = ["income", "debt_ratio", "years_employed", "late_payments"], ["purpose", "housing"]
    past, applications = loans[:3000], loans[3000:][numbers + categories]
    X, y = past[numbers + categories], past.outcome

    # 1. The model, as the lender trains it.
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()), numbers),
            ("categories", OneHotEncoder(handle_unknown="ignore"), categories),
        ]
    )
    pipeline = Pipeline([("columns", columns), ("model", LogisticRegression(tol=1e-8, max_iter=1000))])
    search = GridSearchCV(pipeline, {"model__C": [0.03, 0.3, 3]}, scoring="neg_log_loss")
    search.fit(X, y, model__sample_weight=past.weight)

    # 2. How many outcomes would someone have to edit to change each decision?
    results = flipbound.audit(
        search, X, y, applications,
        threshold=CUT_OFF, pos_label="default", sample_weight=past.weight, flippable=past.keyed_in,
    )  # fmt: skip
    print(results, end="\n\n")

    # 3. The most fragile refusal, and the same thing done by hand.
    weakest = min((item for item in results if item.prediction == "default" and item.upper), key=lambda i: i.upper)
    print(results.explain(weakest.id), end="\n\n")
    edited = y.copy()
    edited[weakest.flip_ids] = weakest.new_labels
    retrained = clone(search.best_estimator_).fit(X, edited, model__sample_weight=past.weight)
    rule = FixedThresholdClassifier(retrained, threshold=CUT_OFF, pos_label="default")
    assert rule.predict(applications.loc[[weakest.id]])[0] == "repaid"

    # 4. Evidence that a second line of defence can check without the model.
    results.save(folder / "audit")
    print(flipbound.verify(folder / "audit"))
    print(f"The report for the committee: {results.report(folder / 'audit')}", end="\n\n")

    # 5. Decisions that are not proven to meet the policy go to a person.
    review = results.to_frame().query(f"lower < {POLICY} and status != 'impossible'")
    review.to_csv(folder / "manual-review.csv", index=False)
    print(f"{len(review)} of {len(results)} applications go to manual review: {folder / 'manual-review.csv'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "lender-example"))
