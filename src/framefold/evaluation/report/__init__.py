"""An evaluation as one self-contained page. Importing `page` needs the extra `report`."""
