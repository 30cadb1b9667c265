fn main() {
    // Never unloaded: libgomp keeps pointers to the image descriptors that it makes.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgompx.so.1,-z,nodelete");
}
