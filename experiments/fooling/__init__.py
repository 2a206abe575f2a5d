"""Slack, Hilgard, Jia, Singh and Lakkaraju (2020), "Fooling LIME and SHAP". These need lime and shap."""
