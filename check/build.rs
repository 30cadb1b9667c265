fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgompx-check.so,-z,nodelete");
}
