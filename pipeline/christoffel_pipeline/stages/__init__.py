"""The stages of a job: survey, fit, learn and score. `job` puts them in order."""
