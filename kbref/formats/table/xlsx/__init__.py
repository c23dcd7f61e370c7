"""A workbook changed within its own XML, so that all else in it stays: styles, notes, charts, images, macros."""
