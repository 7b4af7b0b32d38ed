"""An audit of a learner that is only known to be linear."""
