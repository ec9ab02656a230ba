"""The errors that a change of input or settings will mend."""


class InputError(ValueError):
    """The data or the settings are wrong, so a retry will not help."""


class BudgetError(InputError):
    """The tolerance cannot be reached within the memory budget."""
