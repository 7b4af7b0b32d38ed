"""`tradeoff`: what proven flips cost in accuracy, for the user's model and for the certified classifiers."""
