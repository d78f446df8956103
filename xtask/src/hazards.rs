//! What naga accepts in a shader, and some driver or compiler then gets wrong.

use anyhow::{Result, ensure};
use naga::{AddressSpace, Block, Expression, Handle, Statement, TypeInner};

use crate::translate::Shader;

impl Shader {
    /// Workgroup memory must fit, and NVIDIA computes wrongly unless each variable is a multiple of 16 bytes.
    pub(crate) fn check_workgroup_memory(&self, limit: u32) -> Result<()> {
        let mut total = 0;
        for (_, variable) in self.module.global_variables.iter() {
            if variable.space == AddressSpace::WorkGroup {
                let bytes = self.module.types[variable.ty].inner.size(self.module.to_ctx());
                ensure!(
                    bytes.is_multiple_of(16),
                    "workgroup variable {:?} is {bytes} bytes",
                    variable.name
                );
                total += bytes;
            }
        }
        ensure!(total <= limit, "it takes {total} bytes of workgroup memory, above {limit}");
        Ok(())
    }

    /// naga's HLSL gives a wrong grid from a struct of builtins, and nothing reports it.
    pub(crate) fn check_builtins(&self) -> Result<()> {
        let mut arguments =
            self.module.entry_points.iter().flat_map(|entry| &entry.function.arguments);
        ensure!(
            arguments.all(|argument| argument.binding.is_some()),
            "its builtins are in a struct"
        );
        Ok(())
    }

    /// Metal and D3D may store one component of a vector by rewriting all of it, which loses another lane's
    /// store. FXC refuses one that is chosen at run time, even in a lane's own vector.
    pub(crate) fn check_stores(&self) -> Result<()> {
        let helpers =
            self.module.functions.iter().map(|(handle, function)| (function, &self.info[handle]));
        let entries = self.module.entry_points.iter().enumerate();
        let entries =
            entries.map(|(index, entry)| (&entry.function, self.info.get_entry_point(index)));
        for (function, info) in helpers.chain(entries) {
            for pointer in stored_to(&function.body) {
                let (base, is_fixed) = match function.expressions[pointer] {
                    Expression::AccessIndex { base, .. } => (base, true),
                    Expression::Access { base, .. } => (base, false),
                    _ => continue,
                };
                let base = info[base].ty.inner_with(&self.module.types);
                let is_vector = (base.pointer_base_type()).is_some_and(|it| {
                    matches!(it.inner_with(&self.module.types), TypeInner::Vector { .. })
                });
                let is_own = matches!(
                    base.pointer_space(),
                    Some(AddressSpace::Function | AddressSpace::Private)
                );
                let name = function.name.as_deref().unwrap_or_default();
                ensure!(
                    !is_vector || is_own && is_fixed,
                    "`{name}` stores to one component of a vector"
                );
            }
        }
        Ok(())
    }
}

fn stored_to(block: &Block) -> Vec<Handle<Expression>> {
    let within = |statement: &Statement| match statement {
        Statement::Store { pointer, .. } => vec![*pointer],
        Statement::Block(block) => stored_to(block),
        Statement::If { accept: first, reject: second, .. }
        | Statement::Loop { body: first, continuing: second, .. } => {
            [stored_to(first), stored_to(second)].concat()
        }
        Statement::Switch { cases, .. } => {
            cases.iter().flat_map(|case| stored_to(&case.body)).collect()
        }
        _ => Vec::new(),
    };
    block.iter().flat_map(within).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fixed_component_of_a_lanes_own_vector_may_be_stored_to() -> Result<()> {
        let stores = [
            ("tile[i] = own", true),
            ("own.x = 1u", true),
            ("tile[i].x = 1u", false),
            ("own[i] = 1u", false),
        ];
        for (store, is_sound) in stores {
            let wgsl = format!(
                "var<workgroup> tile: array<vec4u, 4>;
                @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {{
                    var own = vec4u();
                    if i > 0u {{ {store}; }}
                }}"
            );
            let shader = Shader::parse(&wgsl, &lanefold_kernels::Caps::baseline())?;
            assert_eq!(shader.check_stores().is_ok(), is_sound, "{store}");
        }
        Ok(())
    }
}
