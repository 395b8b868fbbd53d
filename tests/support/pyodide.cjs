// Tries wheels in a real Pyodide. See `trials_in` in pyodide.py.
const fs = require("node:fs");

async function main(folder, trialsFile, resultsFile) {
  const pyodide = await require(folder).loadPyodide();
  const libraries = pyodide._module.LDSO.loadedLibsByName;
  const atStart = new Set(Object.keys(libraries));
  const site = pyodide.runPython("import site; site.getsitepackages()[0]");
  const openLibrary = pyodide.pyimport("ctypes").CDLL;
  const { normpath } = pyodide.pyimport("posixpath");
  const { rmtree } = pyodide.pyimport("shutil");

  // The loader remembers even a name that it failed to load, which a new process would not.
  function forgetLibraries() {
    const names = Object.keys(libraries).filter((name) => !atStart.has(name));
    names.forEach((name) => delete libraries[name]);
    return names.map((name) => normpath(name).replace(`${site}/`, ""));
  }

  function openEach({ wheel, files }) {
    pyodide.unpackArchive(new Uint8Array(fs.readFileSync(wheel)), "zip", { extractDir: site });
    const loaded = {};
    for (const file of files) {
      try {
        openLibrary(`${site}/${file}`);
        loaded[file] = forgetLibraries();
      } catch {
        forgetLibraries();
        loaded[file] = null;
      }
    }
    return loaded;
  }

  async function install({ wheel, code }) {
    const errors = [];
    const callbacks = { messageCallback() {}, errorCallback: (text) => errors.push(text) };
    await pyodide.loadPackage(wheel, callbacks);
    const value = code && !errors.length ? pyodide.runPython(code) : null;
    forgetLibraries();
    return { error: errors.join("\n"), value };
  }

  const results = [];
  const siteAtStart = new Set(pyodide.FS.readdir(site));
  for (const trial of JSON.parse(fs.readFileSync(trialsFile))) {
    results.push(trial.files ? openEach(trial) : await install(trial));
    for (const name of pyodide.FS.readdir(site).filter((each) => !siteAtStart.has(each))) {
      const path = `${site}/${name}`;
      pyodide.FS.isDir(pyodide.FS.stat(path).mode) ? rmtree(path) : pyodide.FS.unlink(path);
    }
  }
  fs.writeFileSync(resultsFile, JSON.stringify(results));
}

main(...process.argv.slice(2));
