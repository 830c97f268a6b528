//! The dual simplex method, in exact integers. Every step gives a true upper bound, so it may stop at any of them.

use super::form::gcd;

/// The bound where no values meet the constraints.
pub const INFEASIBLE: i128 = -i128::MAX;

/// Coefficients of variables that are never negative, and last a constant.
pub type Row = Vec<i128>;

/// An upper bound, rounded down, on `objective` where no row is negative. No coefficient of `objective` is positive.
/// It stops once the bound is at most `goal`, and also says how many steps it took.
pub fn maximum(mut objective: Row, mut rows: Vec<Row>, goal: i128) -> (i128, usize) {
    let last = objective.len() - 1;
    // The objective's denominator follows its constant.
    objective.push(1);
    let (mut bound, most_steps) = (objective[last], 2 * rows.len());
    for step in 0..most_steps {
        let Some(broken) = rows.iter().position(|row| row[last] < 0).filter(|_| bound > goal) else {
            return (bound, step);
        };
        if rows[broken][..last].iter().all(|&factor| factor <= 0) {
            return (INFEASIBLE, step);
        }
        if pivot(&mut objective, &mut rows, broken).is_none() {
            return (bound, step);
        }
        bound = objective[last].div_euclid(objective[last + 1]);
    }
    (bound, most_steps)
}

/// Makes the row's own value a variable, in place of the one that costs least to raise. `None` on overflow.
fn pivot(objective: &mut Row, rows: &mut [Row], broken: usize) -> Option<()> {
    let row = std::mem::take(&mut rows[broken]);
    let mut candidates = (0..row.len() - 1).filter(|&column| row[column] > 0);
    let mut column = candidates.next()?;
    for other in candidates {
        if objective[other].checked_mul(row[column])? > objective[column].checked_mul(row[other])? {
            column = other;
        }
    }
    for target in rows.iter_mut().chain([objective]) {
        let Some(&factor) = target.get(column).filter(|factor| **factor != 0) else { continue };
        for (index, number) in target.iter_mut().enumerate().filter(|(index, _)| *index != column) {
            let share = factor.checked_mul(row.get(index).copied().unwrap_or(0))?;
            *number = number.checked_mul(row[column])?.checked_sub(share).filter(|it| *it != i128::MIN)?;
        }
        let divisor = target.iter().fold(0, |divisor, &number| if divisor == 1 { 1 } else { gcd(divisor, number) });
        if divisor > 1 {
            target.iter_mut().for_each(|number| *number /= divisor);
        }
    }
    rows[broken] = row.iter().enumerate().map(|(index, &number)| if index == column { 1 } else { -number }).collect();
    Some(())
}
