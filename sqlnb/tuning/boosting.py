"""Newton boosting of lookup tables. A model per fold is fitted side by side, and the result is their mean."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from sqlnb.tuning.basis import Array, Axes, count_cells, expand_coefficients, find_cells, project_cells
from sqlnb.tuning.labels import Labels, Residuals, Significance, compute_probabilities, expand_outputs, reduce_classes

LEARNING_RATE, MOMENTUM = 0.3, 0.7
L2_PENALTY = 2.0
MAX_ROUNDS = 60
STOPPING_ROUNDS, MIN_IMPROVEMENT = 6, 5e-4  # stop after so many rounds that lower the held-out loss by less
HESSIAN_REFRESH_ROUNDS = 4
CENTRING_SWEEPS = 2


class Booster:
    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._initial_scores = reduce_classes(labels.log_priors[None]).astype(np.float32)
        # By row, output and fold.
        self._scores = np.tile(self._initial_scores[:, :, None], (labels.row_count, 1, labels.fold_count))
        self._targets = labels.one_hot[:, -self._scores.shape[1] :, None]
        is_training = labels.folds[:, None] != np.arange(labels.fold_count)
        self._training_weights = (labels.weights[:, None] * is_training).astype(np.float32)[:, None]
        self.steps: list[tuple[Axes, Array]] = []  # what each call of `fit` added to each table, by cell and class

    @property
    def evidence(self) -> Array:
        """By row and class, what the tables add under the model that was not trained on the row."""
        return expand_outputs(self._select_held_out(self._scores) - self._initial_scores)

    def fit(self, tables: Sequence[Axes], *, is_greedy: bool = True, max_rounds: int = MAX_ROUNDS) -> None:
        """Continues until the held-out loss stops falling."""
        offsets = np.cumsum([0, *map(count_cells, tables)])
        membership = _create_membership(np.column_stack(list(map(find_cells, tables))) + offsets[:-1], offsets[-1])

        def project(row_values: Array, *, squared: bool = False) -> list[Array]:
            sums = np.split(membership.T @ row_values, offsets[1:-1])
            return [project_cells(axes, part, squared=squared) for axes, part in zip(tables, sums, strict=True)]

        scores, losses = self._scores, [self._compute_loss(self._scores)]
        total = best_total = velocity = np.zeros((offsets[-1], scores[0].size), np.float32)
        score_velocity = np.zeros((len(scores), scores[0].size), np.float32)
        for round_index in range(max_rounds):
            probabilities = compute_probabilities(scores)
            gradients = ((self._targets - probabilities) * self._training_weights).reshape(len(scores), -1)
            hessians = (probabilities * (1 - probabilities) * self._training_weights).reshape(len(scores), -1)
            if round_index % HESSIAN_REFRESH_ROUNDS == 0:
                scales = [1 / np.sqrt(sums + L2_PENALTY) for sums in project(hessians, squared=True)]
            coefficients = _weight_newton_steps(project(gradients), scales, is_greedy=is_greedy)
            direction = np.concatenate(list(map(expand_coefficients, tables, coefficients, strict=True)))
            score_direction = membership @ direction
            # One Newton step along the direction, per output and fold, with a penalty on its largest change.
            curvature = _dot_columns(hessians, score_direction * score_direction)
            curvature += L2_PENALTY * _find_column_maxima(np.abs(score_direction)) ** 2 + 1e-20
            step_size = LEARNING_RATE * _dot_columns(gradients, score_direction) / curvature
            velocity = MOMENTUM * velocity + step_size * direction
            score_velocity = MOMENTUM * score_velocity + step_size * score_direction
            total, scores = total + velocity, scores + score_velocity.reshape(scores.shape)
            losses.append(self._compute_loss(scores))
            if losses[-1] < min(losses[:-1]):
                best_total, self._scores = total, scores
            if min(losses[-STOPPING_ROUNDS:]) > min(losses[:-STOPPING_ROUNDS], default=np.inf) - MIN_IMPROVEMENT:
                break
        mean = expand_outputs(best_total.reshape(len(total), -1, self._labels.fold_count).mean(axis=2))
        self.steps += zip(tables, np.split(mean, offsets[1:-1]), strict=True)

    def test_tables(self, candidates: Sequence[Axes]) -> list[Significance]:
        """Tests each candidate on the rows of every fold, with the step that the other folds choose for it."""
        residuals, fold_count = Residuals(self._labels, self.evidence), self._labels.fold_count
        row_values = np.c_[residuals.gradients, residuals.hessians]
        results = []
        for axes in candidates:
            cell_count, cells = count_cells(axes), find_cells(axes) * fold_count + self._labels.folds
            sums = _create_membership(cells[:, None], cell_count * fold_count).T @ row_values
            sums = sums.reshape(cell_count, fold_count, 2, -1)
            gradients, hessians = np.moveaxis(sums.sum(axis=1, keepdims=True) - sums, 2, 0).reshape(2, cell_count, -1)
            steps = [gradients / (hessians + L2_PENALTY)]
            if len(axes) < 3:  # A smooth step is significant on fewer rows, but is slow to find for a triple.
                steps.append(_find_smooth_step(axes, gradients, hessians))
            if len(axes) > 1:
                steps = [_remove_lower_orders(axes, step, hessians) for step in steps]
            by_row = (step.reshape(cell_count * fold_count, -1).take(cells, axis=0) for step in steps)
            results.append(max(map(residuals.test_step, by_row)))
        return results

    def _select_held_out(self, scores: Array) -> Array:
        return np.asarray(scores[np.arange(len(scores)), :, self._labels.folds])

    def _compute_loss(self, scores: Array) -> float:
        probabilities = compute_probabilities(self._select_held_out(scores))
        if probabilities.shape[1] == 1:
            probabilities = np.c_[1 - probabilities, probabilities]
        of_true_class = probabilities[np.arange(len(scores)), self._labels.classes]
        return float(-self._labels.weights @ np.log(of_true_class) / len(scores))


def _find_smooth_step(axes: Axes, gradients: Array, hessians: Array) -> Array:
    scale = 1 / np.sqrt(project_cells(axes, hessians, squared=True) + L2_PENALTY)
    [coefficients] = _weight_newton_steps([project_cells(axes, gradients)], [scale], is_greedy=True)
    step = expand_coefficients(axes, coefficients)
    curvature = _dot_columns(hessians + L2_PENALTY / len(step), step * step) + 1e-20
    return np.asarray(step * _dot_columns(gradients, step) / curvature)


def _remove_lower_orders(axes: Axes, step: Array, hessians: Array) -> Array:
    """Centres `step` along each axis, so that an interaction gets no credit for what fewer of its columns explain."""
    shape = *(len(axis.levels) for axis in axes), -1
    step, hessians = step.reshape(shape), hessians.reshape(shape) + 1e-6
    for index in [*range(len(axes))] * CENTRING_SWEEPS:
        step = step - (step * hessians).sum(axis=index, keepdims=True) / hessians.sum(axis=index, keepdims=True)
    return step


def _weight_newton_steps(gradients: Sequence[Array], scales: Sequence[Array], *, is_greedy: bool) -> list[Array]:
    """Each basis function's Newton step, times its gain over the largest gain: squared if `is_greedy`, else the root.

    `scales` are the inverse square roots of the Hessians.
    """
    steps = [gradient * scale for gradient, scale in zip(gradients, scales, strict=True)]  # the roots of the gains
    largest = np.max([np.abs(step).max(axis=1, keepdims=True) for step in steps], axis=0) + 1e-10
    for step, scale in zip(steps, scales, strict=True):
        weight = step / largest
        if is_greedy:
            weight *= weight
            weight += 1e-3  # Subnormal numbers are slow.
            weight *= weight
        step *= weight if is_greedy else np.abs(weight)
        step *= scale
    return steps


def _create_membership(cells: Array, cell_count: int) -> sparse.csr_array:
    """By row and cell, 1 where `cells`, by row and table, has that cell."""
    row_starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
    entries = np.ones(cells.size, np.float32), cells.ravel().astype(np.int32), row_starts
    return sparse.csr_array(entries, (len(cells), cell_count))


def _dot_columns(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _find_column_maxima(values: Array) -> Array:
    """NumPy reduces a few columns far faster after a transposition."""
    return np.asarray(values.T.copy().max(axis=1) if values.shape[1] < 16 else values.max(axis=0))
