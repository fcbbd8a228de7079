"""The nearest cities, in kilometres along the Earth's surface, across the date line too."""

import nearwise as nw

CITIES = {  # latitude and longitude, in degrees
    "Amsterdam": (52.37, 4.90),
    "Anchorage": (61.22, -149.90),
    "Apia": (-13.83, -171.76),
    "Auckland": (-36.85, 174.76),
    "Berlin": (52.52, 13.40),
    "Cairo": (30.04, 31.24),
    "Lima": (-12.05, -77.04),
    "London": (51.51, -0.13),
    "Nairobi": (-1.29, 36.82),
    "New York": (40.71, -74.01),
    "Paris": (48.86, 2.35),
    "Reykjavik": (64.15, -21.94),
    "Sydney": (-33.87, 151.21),
    "Tokyo": (35.68, 139.69),
}
PLACES = {"Brussels": (50.85, 4.35), "Suva": (-18.14, 178.44), "the North Pole": (90, 0)}

names = list(CITIES)
index = nw.Index(list(CITIES.values()), metric="great_circle")

for place, metres, found in zip(PLACES, *index.query(list(PLACES.values()), k=2), strict=True):
    print(f"{place}:", ", ".join(f"{names[i]} {m / 1000:,.0f} km" for m, i in zip(metres, found, strict=True)))
for i, j in index.query_pairs(500_000):
    print(f"{names[i]} and {names[j]} are within 500 km")
