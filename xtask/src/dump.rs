use std::fmt::Write as _;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lanefold_conformance::{Entry, Operand, example};
use lanefold_core::DType;
use lanefold_kernels::{Call, Caps, Kernel, Plan, Profile};

use crate::specialisations::{native_form, reached};
use crate::translate::Shader;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The op, such as engram_gate
    #[arg(required_unless_present = "all", requires = "shape")]
    op: Option<String>,
    /// The shape of the op's first input, or of its output if it has none, such as 1x4096x4x5120
    #[arg(long)]
    shape: Option<String>,
    /// The dtype of the op's first input
    #[arg(long, default_value = "f32")]
    dtype: DType,
    /// An attribute, such as axis=0. A required one that is left out gets a value that suits the shape
    #[arg(long = "attr", value_name = "NAME=VALUE")]
    attrs: Vec<String>,
    /// An optional input to give the op, such as mask
    #[arg(long = "with", value_name = "INPUT")]
    optional_inputs: Vec<String>,
    /// nvidia, amd, intel, apple, metal, adreno, lavapipe, browser or baseline [default: nvidia; with --all, each]
    #[arg(long, value_name = "PRESET")]
    caps: Option<String>,
    /// Lower the preset to a profile
    #[arg(long, default_value_t)]
    profile: Profile,
    /// Force a variant that `--emit plan` lists
    #[arg(long)]
    variant: Option<String>,
    #[arg(long, value_enum, default_value = "wgsl")]
    emit: Emit,
    /// Write every specialisation that the conformance suite reaches
    #[arg(long, requires = "out", conflicts_with_all = ["op", "shape", "attrs", "optional_inputs", "variant"])]
    all: bool,
    /// Write files into this folder, instead of printing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    Wgsl,
    Spirv,
    Msl,
    Hlsl,
    /// Which variant was chosen, and why the others were not
    Plan,
}

pub(crate) fn main(args: &Args) -> Result<()> {
    match (&args.op, &args.shape, &args.out) {
        (Some(op), Some(shape), _) => dump_one(args, op, shape),
        (.., Some(out)) => dump_all(args, out),
        _ => bail!("give an op and a shape, or --all and --out"),
    }
}

fn dump_all(args: &Args, out: &Path) -> Result<()> {
    ensure!(args.emit != Emit::Plan, "--all writes shaders, not plans");
    let presets = args
        .caps
        .as_deref()
        .map_or(Caps::presets().map(|(name, _)| name).collect(), |one| vec![one]);
    for preset in presets {
        let caps = args.caps_of(preset)?;
        let kernels = reached(&lanefold_conformance::cases()?, &caps)?;
        for (name, kernel) in &kernels {
            args.emit.save(out, &format!("{preset}.{name}"), &args.emit.shader(kernel, &caps)?)?;
        }
        println!("{preset}: wrote {} shaders to {}", kernels.len(), out.display());
    }
    Ok(())
}

fn dump_one(args: &Args, op: &str, shape: &str) -> Result<()> {
    let lens = shape.split_terminator('x').map(str::parse).collect::<Result<Vec<_>, _>>();
    let lens = lens.with_context(|| format!("shape `{shape}` is not of the form 1x4096x4x5120"))?;
    if let Some(attr) = args.attrs.iter().find(|attr| !attr.contains('=')) {
        bail!("attribute `{attr}` is not of the form NAME=VALUE");
    }
    let options: Vec<_> =
        args.attrs.iter().chain(&args.optional_inputs).map(String::as_str).collect();
    let case = example(&Entry::named(op)?.op(&options, &lens, args.dtype)?, &lens, args.dtype)?;
    let descs =
        |operands: &[Operand]| operands.iter().map(|operand| *operand.desc()).collect::<Vec<_>>();
    let call = Call::new(case.op(), &descs(case.inputs()), &descs(case.outputs()));
    let caps = args.caps_of(args.caps.as_deref().unwrap_or("nvidia"))?;
    let plan = match &args.variant {
        Some(variant) => call.plan_variant(&caps, variant)?,
        None => call.plan(&caps)?,
    };

    let texts = if args.emit == Emit::Plan {
        vec![explain(&call, &caps, &plan)?.into_bytes()]
    } else {
        ensure!(!plan.launches().is_empty(), "the output is empty, so no kernel runs");
        let mut kernels: Vec<_> = plan.launches().iter().map(|launch| launch.kernel()).collect();
        kernels.dedup();
        kernels.into_iter().map(|kernel| args.emit.shader(kernel, &caps)).collect::<Result<_>>()?
    };
    if let Some(out) = &args.out {
        let mut texts = texts.iter().enumerate();
        return texts
            .try_for_each(|(index, text)| args.emit.save(out, &format!("{op}.{index}"), text));
    }
    let printable = args.emit != Emit::Spirv || texts.len() == 1 && !io::stdout().is_terminal();
    ensure!(printable, "SPIR-V is binary, one module to a file: redirect the output or give --out");
    match io::stdout().write_all(&texts.concat()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn explain(call: &Call, caps: &Caps, plan: &Plan) -> Result<String> {
    if plan.launches().is_empty() {
        return Ok("The output is empty, so no kernel runs.\n".into());
    }
    let mut text = format!("chosen: {}\n\nlaunches:\n", plan.variant());
    for launch in plan.launches() {
        let (kernel, bytes) = (launch.kernel(), size_of_val(launch.params()));
        let by = if kernel.takes_immediates() { "immediates" } else { "a uniform" };
        let (name, grid, bindings) = (kernel.name(), launch.grid(), launch.windows().len());
        writeln!(
            text,
            "  {name}: grid {grid:?}, {bindings} bindings, {bytes} bytes of parameters by {by}"
        )?;
    }
    writeln!(text, "\nvariants, best first:")?;
    let variants = call.variants(caps)?;
    let width = variants.iter().map(|variant| variant.name.len()).max().unwrap_or(0);
    for variant in variants {
        let verdict = match variant.rejection {
            Some(reason) => format!("rejected: {reason}"),
            None if variant.name == plan.variant() => "chosen".into(),
            None => "valid, but ranked lower".into(),
        };
        writeln!(text, "  {:width$}  {verdict}", variant.name)?;
    }
    Ok(text)
}

impl Args {
    fn caps_of(&self, preset: &str) -> Result<Caps> {
        let caps = self.profile.lower(Caps::preset(preset)?);
        Ok(if matches!(self.emit, Emit::Wgsl | Emit::Plan) { caps } else { native_form(caps) })
    }
}

impl Emit {
    fn shader(self, kernel: &Kernel, caps: &Caps) -> Result<Vec<u8>> {
        let wgsl = kernel.wgsl()?;
        match self {
            Self::Wgsl | Self::Plan => Ok(wgsl.into()),
            Self::Spirv => Shader::parse(&wgsl, caps)?.spirv(),
            Self::Msl => Shader::parse(&wgsl, caps)?.msl().map(Vec::from),
            Self::Hlsl => Shader::parse(&wgsl, caps)?.hlsl().map(Vec::from),
        }
    }

    fn save(self, folder: &Path, stem: &str, contents: &[u8]) -> Result<()> {
        let extension = match self {
            Self::Wgsl => "wgsl",
            Self::Spirv => "spv",
            Self::Msl => "metal",
            Self::Hlsl => "hlsl",
            Self::Plan => "txt",
        };
        let path = folder.join(format!("{stem}.{extension}"));
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, contents));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
