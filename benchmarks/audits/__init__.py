"""How often the audits catch a misleading model, and how often they accuse an honest one."""
