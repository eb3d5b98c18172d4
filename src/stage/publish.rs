//! Stage 7: checks the unfinished output and the input, and renames the one into place.

use crate::checkpoint::Checkpoint;
use crate::cluster::Rank;
use crate::error::Result;
use crate::job::Stage;
use crate::plan::Plan;
use crate::sink::Product;

/// Publishes the `product`, which is written.
pub fn publish(
    product: &dyn Product,
    plan: &Plan,
    mut checkpoint: Checkpoint,
    rank: &mut Rank,
) -> Result<()> {
    plan.stage(Stage::Publish, 0, || {
        // The input first, as its check may need a whole launch, and reading back gets on in any.
        checkpoint.check_input(&plan.source, rank)?;
        product.publish(checkpoint, rank)
    })
}
