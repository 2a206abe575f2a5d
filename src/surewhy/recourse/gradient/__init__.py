"""The four local searches of Slack et al. (2021), for torch modules."""
