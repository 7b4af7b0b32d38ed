"""The words for whom an audit is about: one model, a list of models, or a learner that is not known."""

from dataclasses import dataclass

ONE, SEVERAL, UNKNOWN = "one", "several", "unknown"

RETRAINING = (
    "is trained again from scratch, with the same settings, seed and weights. Its settings are not tuned again "
    "unless it does so itself, as a search does."
)
STOPPING_RULE = (
    "A lower bound covers every fit that meets the solver's own stopping rule. It says nothing of a fit that runs "
    "out of iterations. Every fit that this audit made was checked against that rule."
)


@dataclass(frozen=True)
class VictimWords:
    question: str  # from the threat's {changes} and the subject's {outcome}
    fits: str  # as in "... with these labels changed gave it the class"
    trained: str  # as in "trained on it, ... gives the target the class"
    caveat: str
    assumptions: tuple[str, ...]
    title: str = ""  # as in "audit of ...", where it is not the subject's
    notes: tuple[str, ...] = ()  # under the model's name, wherever that is shown
    verified: tuple[str, ...] = ()  # what `verify` adds


VICTIMS = {
    ONE: VictimWords(
        question="how many {changes} before THIS model, trained again, {outcome}?",
        fits="A fresh fit",
        trained="the model",
        caveat="This is about one model and its training procedure. Another model on the same rows may differ widely.",
        assumptions=(f"The model {RETRAINING}", STOPPING_RULE),
    ),
    SEVERAL: VictimWords(
        question="how many {changes}, in one set, before ALL of these models give a target its desired class?",
        fits="A fresh fit of each model",
        trained="each model",
        caveat="A target counts as safe while one of the models holds out. Any single one may need far fewer flips.",
        assumptions=(f"Each model {RETRAINING}", STOPPING_RULE),
        title="several models",
        notes=(
            "A lower bound is the highest that is proved for any one model, in fits that converge. A decision and "
            "its score are those of the first model that has to be changed.",
        ),
        verified=("Each lower bound is proved of one of the models, and each set was confirmed on them all.",),
    ),
    UNKNOWN: VictimWords(
        question="how many {changes} before an UNKNOWN linear learner, trained on them, {outcome}?",
        fits="Each of the panel's fresh fits",
        trained="each of the panel's fits",
        caveat=(
            "Nothing is proved of an unknown learner. The numbers are about a panel of fits that stands in for it, "
            "and any one learner may need far fewer flips, or withstand these."
        ),
        assumptions=(
            "The learner is linear, and is trained from scratch on the encoded features. One with a much stronger "
            "penalty, class weights, another cut-off or unscaled features is unlike the panel.",
        ),
        title="an unknown linear learner",
        notes=(
            "Each set moved all of those fits, which also chose its size; transfer tries it on others. A decision and "
            "its score are the least favourable to the desired class that the panel gave.",
        ),
        verified=("The refits are those of the panel that chose the sets. Nothing is proved of an unknown learner.",),
    ),
}
