//! From a kernel's WGSL to each API's shading language, through naga as wgpu does it.

use anyhow::{Result, anyhow};
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

pub(crate) struct Shader {
    pub module: naga::Module,
    pub info: ModuleInfo,
}

impl Shader {
    /// Validates `wgsl` with only the features that `caps` has.
    pub(crate) fn parse(wgsl: &str, caps: &lanefold_kernels::Caps) -> Result<Self> {
        let mut allowed = Capabilities::empty();
        allowed.set(Capabilities::SUBGROUP, caps.subgroups.is_some());
        allowed.set(Capabilities::SHADER_FLOAT16, caps.f16);
        allowed.set(Capabilities::COOPERATIVE_MATRIX, caps.matrix_tile.is_some());
        allowed.set(Capabilities::IMMEDIATES, caps.immediate_bytes > 0);
        let module = naga::front::wgsl::parse_str(wgsl)
            .map_err(|error| anyhow!(error.emit_to_string(wgsl)))?;
        let info = Validator::new(ValidationFlags::all(), allowed).validate(&module);
        Ok(Self { info: info.map_err(|error| anyhow!(error.emit_to_string(wgsl)))?, module })
    }

    pub(crate) fn spirv(&self) -> Result<Vec<u8>> {
        let options = spv::Options {
            lang_version: (1, 3),
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            force_loop_bounding: false,
            ..Default::default()
        };
        let words = spv::write_vec(&self.module, &self.info, &options, None)?;
        Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
    }

    pub(crate) fn msl(&self) -> Result<String> {
        let options = msl::Options {
            lang_version: (3, 0),
            zero_initialize_workgroup_memory: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let (source, translated) =
            msl::write_string(&self.module, &self.info, &options, &Default::default())?;
        translated.entry_point_names.into_iter().try_for_each(|entry| entry.map(drop))?;
        Ok(source)
    }

    pub(crate) fn hlsl(&self) -> Result<String> {
        let constants =
            |register| Some(hlsl::BindTarget { space: 1, register, ..Default::default() });
        let options = hlsl::Options {
            shader_model: hlsl::ShaderModel::V6_2,
            immediates_target: constants(0),
            special_constants_binding: constants(1),
            zero_initialize_workgroup_memory: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let mut source = String::new();
        let translated = hlsl::Writer::new(&mut source, &options, &Default::default()).write(
            &self.module,
            &self.info,
            None,
        )?;
        translated.entry_point_names.into_iter().try_for_each(|entry| entry.map(drop))?;
        Ok(source)
    }
}
