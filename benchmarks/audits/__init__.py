"""How often the audits catch a misleading model, and how often they accuse an honest one."""

# The tables of "Fooling LIME and SHAP", with their sensitive columns.
PAPER_TABLES = {"compas": "race", "german": "Gender", "crime": "racePctWhite"}
