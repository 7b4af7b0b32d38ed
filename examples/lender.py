"""A validator's whole job at a lender: audit a scorecard against each threat, hand over the evidence, gate a release.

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
POLICY = 3  # a decision should need at least this many flipped labels
NUMBERS, CATEGORIES = ["income", "debt_ratio", "years_employed", "late_payments"], ["purpose", "housing"]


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
        branch=rng.choice([f"B{i:02}" for i in range(60)], n),
        sex=rng.choice(["female", "male"], n),  # the model does not see it
    )


def trained_scorecard(X, y, weights):
    gaps = SimpleImputer(strategy="median")
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(gaps, StandardScaler()), NUMBERS),
            ("categories", OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        ],
        verbose_feature_names_out=False,
    )
    pipeline = Pipeline([("columns", columns), ("model", LogisticRegression(solver="newton-cholesky", tol=1e-10))])
    search = GridSearchCV(pipeline, {"model__C": [0.03, 0.3, 3]}, scoring="neg_log_loss")
    return search.fit(X, y, model__sample_weight=weights)


def main(folder):
    loans = simulated_loans(3030)
    past, recent = loans[:3000], loans[3000:]
    X, y, applications = past[NUMBERS + CATEGORIES], past.outcome, recent[NUMBERS + CATEGORIES]

    # 1. The model, as the lender trains and uses it.
    search = trained_scorecard(X, y, past.weight)
    # Its C and its encoding were approved once, and only its coefficients are refreshed: that is what freeze means.
    as_used = {"threshold": CUT_OFF, "pos_label": "default", "sample_weight": past.weight, "freeze": True}

    # 2. How many outcomes would someone have to edit to change each decision? Is that many, and is it so for everyone?
    flips = flipbound.audit(
        search, X, y, applications, flippable=past.keyed_in, target_labels=recent.outcome, **as_used
    )
    print(flips, end="\n\n")
    print(flips.by(recent.sex).to_string(), end="\n\n")
    print(f"Right, and proven to withstand {POLICY - 1} flips: {flips.certified_accuracy(POLICY - 1):.0%}", end="\n\n")

    # 3. The most fragile refusal, and the same thing done by hand.
    refusals = [item for item in flips if item.prediction == "default"]
    weakest = min((item for item in refusals if item.upper), key=lambda item: item.upper)
    print(flips.explain(weakest.id), end="\n\n")
    edited = y.copy()
    edited[weakest.flip_ids] = weakest.new_labels
    retrained = clone(search.best_estimator_).fit(X, edited, model__sample_weight=past.weight)
    rule = FixedThresholdClassifier(retrained, threshold=CUT_OFF, pos_label="default")
    assert rule.predict(applications.loc[[weakest.id]])[0] == "repaid"

    # 4. Could lost records, or a few dishonest branches, turn a refusal round?
    refused = applications.loc[[item.id for item in refusals]]
    removals = flipbound.audit(search, X, y, refused, threat="remove", **as_used)
    print(removals, end="\n\n")
    branches = flipbound.audit(search, X, y, refused, sources=past.branch, flippable=past.keyed_in, **as_used)
    print(branches, end="\n\n")

    # 5. Applicants are told that these count for or against them. How firm are those signs?
    signs = flipbound.audit_coefficients(search, X, y, NUMBERS, flippable=past.keyed_in, **as_used)
    print(signs, end="\n\n")

    # 6. Evidence that a second line of defence can check without the model, and a page of each for the committee.
    for name, results in {"audit": flips, "removals": removals, "branches": branches, "signs": signs}.items():
        results.save(folder / name)
        flipbound.verify(folder / name)
        extras = {"by": recent.sex, "require": POLICY, "values": True} if results is flips else {}
        print(f"Verified, and wrote {results.report(folder / name, **extras)}")

    # 7. Decisions that are not proven to meet the policy go to a person.
    requirement = flips.requirement(POLICY)
    print(f"\n{requirement}")
    table = flips.to_frame()
    review = table[table.target.isin(requirement.broken + requirement.unproven)]
    review.to_csv(folder / "manual-review.csv", index=False)
    print(f"{len(review)} of {len(flips)} applications go to manual review: {folder / 'manual-review.csv'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "lender-example"))
