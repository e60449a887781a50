"""Groups made of a mixture's components. ``fitting.py`` is the outline.

Steps
-----
1. Screen the table (``screening.py``). Leave out copied rows (``copies.py``) and useless columns
   (``columns.py``), and look for isolated rows (``isolated.py``).
2. Fit a mixture (``rbbm/fitting.py``).
3. Measure the separation of each pair of neighbouring components (``merging.py``), on the rows as
   points (``points.py``). It is a valley (``valleys.py``) plus a neck (``necks.py``). Families
   other than the Gaussian and the t have only an overlap (``overlaps.py``).
4. Join the components in a tree (``hierarchy.py``). A cut of it gives the *merged* groups.
5. Compare those with a *refined* model (``refinement.py``), which has one skewed density for each
   group (``skewed.py``). ``grouping.py`` takes the steps 3 to 5.

The result is ``Groups`` (``groups.py``), which labels rows, the stray ones too (``strays.py``).
``stability.py`` repeats all the steps on resamples.

Words
-----
component, part
    One density of the mixture, and one of the refined model. A group has one part, or else one or
    more components.
isolated row
    Before the fit, a row that is far from its nearest neighbours. Several such rows give the
    mixture a noise component.
stray row
    After the fit, a row that is far from every group. Its label is −1.
noise component
    The mixture's uniform component. It is background, unless the user named it in the family: then
    its rows have the label −1.
background
    The components that belong to no group, and have the group −1. Each lies thinly between denser
    groups, or has too few rows to be a group. The other components are the *foreground*. A row of
    the background gets the label of the nearest group, unless it is stray.
minor group
    A group so small that its rows count as outliers. It keeps its label, but the outlier score
    leaves it out of the density, as it does the background.
column of noise
    A column that depends on no other and shows no groups. It has nothing to do with the noise
    component.
"""
