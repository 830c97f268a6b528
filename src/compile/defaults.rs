//! Kernels' default arguments. The compiler works each out as a variable's initial value, which the PTX then holds.

use super::program::{CType, Signature};
use crate::base::Result;
use crate::cpp::Template;
use crate::cpp::lexer::{Origin, Token, words_of};
use crate::cpp::outline::{Item, Outline};
use crate::ptx::Module;

const PREFIX: &str = "__default_argument_";

/// Gives each kernel its defaults. `compile` takes code to put after the source, and returns `None` if that fails.
pub fn fill_in(
    kernels: &mut [Signature],
    outline: &Outline,
    compile: impl Fn(&str) -> Result<Option<Module>>,
) -> Result<()> {
    let probes: Vec<Vec<String>> = kernels.iter().enumerate().map(|(at, it)| probes(it, at, outline)).collect();
    if probes.iter().all(Vec::is_empty) {
        return Ok(());
    }
    let together = compile(&probes.concat().concat())?;
    for (number, (kernel, probes)) in kernels.iter_mut().zip(&probes).enumerate() {
        for (probe, (index, param)) in probes.iter().zip(kernel.params.iter().enumerate().rev()) {
            // One default that is no constant must not cost the others.
            let alone = if together.is_none() { compile(probe)? } else { None };
            let mut variables = together.iter().chain(&alone).flat_map(|module| &module.variables);
            let variable = variables.find(|it| it.name == format!("{PREFIX}{number}_{index}"));
            let mut bytes = match variable {
                Some(variable) if variable.relocations.is_empty() => variable.initial.clone(),
                _ => break,
            };
            bytes.resize(param.ty.size() as usize, 0);
            if matches!(param.ty, CType::Pointer { .. }) && bytes.iter().any(|&byte| byte != 0) {
                break;
            }
            kernel.defaults.insert(0, bytes);
        }
    }
    Ok(())
}

/// The definition of a variable for each default argument, the last parameter's first.
fn probes(kernel: &Signature, number: usize, outline: &Outline) -> Vec<String> {
    let (instance, suffix) = Template::split_suffix(&kernel.name);
    let (name, arguments) = instance.split_at(instance.find('<').unwrap_or(instance.len()));
    let template_of = |item: usize| outline.templates.iter().find(|template| template.item == item);
    let is_definition = |&item: &usize| {
        let parameters = outline.parameters(&outline.items[item]);
        let names_it = |(tokens, param): (&&[Token], &super::Field)| {
            param.name.is_empty() || tokens.iter().any(|token| token.is(&param.name))
        };
        outline.items[item].qualified_name == name
            && template_of(item).map_or(arguments.is_empty(), |template| template.suffix == suffix)
            && parameters.len() == kernel.params.len()
            && parameters.iter().zip(&kernel.params).all(names_it)
    };
    let Some(index) = outline.kernels().find(is_definition) else { return Vec::new() };
    let item = &outline.items[index];
    let header = template_of(index).map(|it| format!("template <{}>", it.template_parameters)).unwrap_or_default();
    let scope = item.scope.trim_end_matches("::");
    let probe = |(at, parameter): (usize, &&[Token])| {
        let (declaration, value) = (split_default(parameter).0, default_of(outline, item, at)?);
        let (variable, result) = (format!("{PREFIX}{number}_{at}"), &kernel.params[at].name);
        // Nothing reads a parameter that has no name.
        let result = if result.is_empty() { "0" } else { result };
        let code = format!(
            "{header} constexpr auto {variable}_of({} = {}) {{ return {result}; }}
             extern \"C\" {{ __device__ auto {variable} = {variable}_of{arguments}(); }}\n",
            words_of(declaration),
            words_of(value)
        );
        Some(if scope.is_empty() { code } else { format!("namespace {scope} {{ {code} }}\n") })
    };
    outline.parameters(item).iter().enumerate().rev().map_while(probe).collect()
}

/// It stands in the kernel's definition or in a prototype.
fn default_of<'a>(outline: &'a Outline, kernel: &'a Item, parameter: usize) -> Option<&'a [Token]> {
    let namesakes = outline.items_named(outline.names(kernel).next()?).map(|item| &outline.items[item]);
    let prototypes = namesakes.filter(|item| !item.has_body && item.scope == kernel.scope);
    let lists = [kernel].into_iter().chain(prototypes).map(|item| outline.parameters(item));
    let mut fitting = lists.filter(|list| list.len() == outline.parameters(kernel).len());
    let value = fitting.find_map(|list| split_default(list[parameter]).1)?;
    value.iter().all(|token| token.origin != Origin::Guessed).then_some(value)
}

fn split_default(parameter: &[Token]) -> (&[Token], Option<&[Token]>) {
    match parameter.iter().position(|token| token.is("=")) {
        Some(equals) => (&parameter[..equals], Some(&parameter[equals + 1..])),
        None => (parameter, None),
    }
}
