fn main() {
    // On macOS, the linker must be told that Python's own functions are found when the extension is loaded.
    pyo3_build_config::add_extension_module_link_args();
}
