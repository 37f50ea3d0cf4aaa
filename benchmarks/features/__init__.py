"""Times each feature through each interface, at two sizes where the size could matter."""
