//! What `k<<<grid, block, smem>>>(arguments)` arrives as, once `language` has rewritten it to `k << list`.

use crate::base::Result;
use crate::fail;
use rhai::Dynamic;

pub const LAUNCH_FORM: &str = "a launch is written kernel<<<grid, block>>>(arguments), or with <<<grid, block, smem>>>";

pub struct Launch {
    pub grid: Dynamic,
    pub block: Dynamic,
    pub smem: Option<Dynamic>,
    pub arguments: Vec<Dynamic>,
}

#[derive(Clone)]
pub struct BlockWithSmem(pub Dynamic, pub Dynamic);

impl Launch {
    pub fn unpack(mut arguments: rhai::Array) -> Result<Self> {
        let [grid, block, ..] = &mut arguments[..] else { fail!(Argument, "{LAUNCH_FORM}") };
        let (grid, block) = (grid.take(), block.take());
        arguments.drain(..2);
        Ok(match block.try_cast_result() {
            Ok(BlockWithSmem(block, smem)) => Self { grid, block, smem: Some(smem), arguments },
            Err(block) => Self { grid, block, smem: None, arguments },
        })
    }
}
