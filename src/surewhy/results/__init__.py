"""The frozen records that surewhy returns, and their storage."""
