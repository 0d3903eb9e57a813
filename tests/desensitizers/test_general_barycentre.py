import numpy as np

from privsub.desensitizers._general.barycentre import shared_part


def test_a_cluster_of_every_class_stays_and_one_of_a_single_class_goes():
    rng = np.random.default_rng(0)
    private = np.arange(1200) % 8
    common = np.where(np.arange(1200) < 600, -1.0, 1.0)
    peculiar = rng.choice([-1.0, 1.0], 1200) * (private == 0)
    rows = np.column_stack([common, peculiar]) + 0.1 * rng.normal(size=(1200, 2))

    def kept(strata):
        shared = shared_part(rows, np.ones(2), [strata], np.ones(1200), rng)
        return np.mean(shared[:, 0] * common), np.mean((shared[:, 1] * peculiar)[private == 0])

    assert min(kept(np.full(1200, -1))) > 0.9
    of_common, of_peculiar = kept(private)
    assert of_common > 0.8  # class 0, an eighth of the rows, is out of reach of the others
    assert of_peculiar < 0.4
