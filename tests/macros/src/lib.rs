use proc_macro::{TokenStream, TokenTree};

/// Registers a function that takes a fresh `Project`. Each argument calls the method of that name on `Test`, as in
/// `#[e2e(any, needs(Tmux::obstacle))]`.
#[proc_macro_attribute]
pub fn e2e(arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let mut from_fn = function.clone().into_iter().skip_while(|token| token.to_string() != "fn");
    let name = from_fn.nth(1).expect("`#[e2e]` goes on a function");
    let tokens = Vec::from_iter(arguments);
    let calls = tokens.split(|token| matches!(token, TokenTree::Punct(mark) if *mark == ',')).map(|call| match call {
        [] => String::new(),
        [method] => format!(".{method}()"),
        _ => format!(".{}", TokenStream::from_iter(call.to_vec())),
    });
    let test = format!("crate::support::Test::new(module_path!(), \"{name}\", {name}){}", String::from_iter(calls));
    function.extend(format!("inventory::submit! {{ {test} }}").parse::<TokenStream>());
    function
}
