"""The main job on other engines."""
