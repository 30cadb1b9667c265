fn main() {
    // Never unloaded: the driver and `pthread_atfork` keep pointers into the plugin.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgomp-plugin-nvptx.so.1,-z,nodelete");
}
