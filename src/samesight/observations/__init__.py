"""Arrays in, arrays out: image order, joined PNGs and channel mappings."""
