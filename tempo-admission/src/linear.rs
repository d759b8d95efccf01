//! Time as a sum of prices, fitted to measurements.

use smartcore::linalg::basic::arrays::Array;
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::svd::SVDDecomposable;

/// Seconds for one of each of `N` things. None is negative, so more of anything never costs less.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices<const N: usize>([f64; N]);

/// Amounts, and the seconds that they took together.
pub(crate) struct Bill<const N: usize> {
    pub amounts: [f64; N],
    pub time: f64,
}

impl<const N: usize> Prices<N> {
    /// Least squares on the relative error, since times span five orders of magnitude.
    pub fn fit(bills: impl Iterator<Item = Bill<N>>) -> Self {
        Self::fit_remainders(bills.map(|bill| (bill, 0.0)))
    }

    /// The same, where each bill comes with the seconds of it that something else accounts for.
    pub fn fit_remainders(bills: impl Iterator<Item = (Bill<N>, f64)>) -> Self {
        let (mut products, mut sums) = ([[0.0; N]; N], [0.0; N]);
        for (bill, accounted_for) in bills {
            let row = bill.amounts.map(|amount| amount / bill.time);
            for i in 0..N {
                sums[i] += row[i] * (1.0 - accounted_for / bill.time);
                (0..N).for_each(|j| products[i][j] += row[i] * row[j]);
            }
        }
        // Each pass gives up the price that came out most negative.
        let mut priced: Vec<usize> = (0..N).filter(|&i| sums[i] > 0.0).collect();
        let mut prices = [0.0; N];
        while !priced.is_empty() {
            // Bytes outnumber turns a million to one, so solve in each amount's own scale.
            let scale = |i: usize| products[i][i].sqrt();
            let scaled = |i: usize| priced.iter().map(move |&j| (i, j));
            let left = priced.iter().flat_map(|&i| scaled(i));
            let left = left.map(|(i, j)| products[i][j] / scale(i) / scale(j)).collect();
            let solution = solve(left, priced.iter().map(|&i| sums[i] / scale(i)).collect());
            let lowest = (0..priced.len()).min_by(|&a, &b| solution[a].total_cmp(&solution[b]));
            match lowest.filter(|&at| solution[at] < 0.0) {
                Some(at) => _ = priced.remove(at),
                None => {
                    priced.iter().zip(solution).for_each(|(&i, x)| prices[i] = x / scale(i));
                    break;
                }
            }
        }
        Self(prices)
    }

    pub fn time(&self, amounts: [f64; N]) -> f64 {
        self.0.iter().zip(amounts).map(|(price, amount)| price * amount).sum()
    }
}

/// By SVD, which copes with amounts that always come in the same proportion.
fn solve(left: Vec<f64>, right: Vec<f64>) -> Vec<f64> {
    let n = right.len();
    let matrix = |columns, values| DenseMatrix::new(n, columns, values, false).expect("n rows");
    let solution = matrix(n, left).svd_solve_mut(matrix(1, right)).expect("a square system");
    (0..n).map(|row| *solution.get((row, 0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(time: impl Fn([f64; 3]) -> f64) -> Prices<3> {
        let mut random = fastrand::Rng::with_seed(1);
        Prices::fit((0..50).map(|_| {
            let amounts = [1.0, random.f64() * 1e6, random.f64()];
            Bill { amounts, time: time(amounts) }
        }))
    }

    #[test]
    fn finds_prices_of_any_scale() {
        let Prices(found) = fit(|[a, b, c]| 1e-6 * a + 1e-11 * b + 3e-6 * c);
        for (found, price) in found.into_iter().zip([1e-6, 1e-11, 3e-6]) {
            assert!((found / price - 1.0).abs() < 1e-6, "{found} for {price}");
        }
    }

    #[test]
    fn nothing_has_a_negative_price() {
        let Prices(found) = fit(|[a, b, c]| 4e-6 * a + 1e-11 * b - 3e-6 * c);
        assert!(found[0] > 0.0 && found[1] > 0.0 && found[2] == 0.0, "{found:?}");
    }
}
