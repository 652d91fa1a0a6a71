# Builds Reame from the git repository, or the clone, that HOMEBREW_REAME_SOURCE names.
class Reame < Formula
  desc "LLM server for cheap CPUs that never computes the same thing twice"
  homepage ENV.fetch("HOMEBREW_REAME_SOURCE", "")
  license "MIT"
  head ENV.fetch("HOMEBREW_REAME_SOURCE", "file:///set/HOMEBREW_REAME_SOURCE"), using: :git, branch: "main"

  depends_on "cmake" => :build
  depends_on "python@3.12"

  # Homebrew would give each library its absolute path as its name, and some wheels' libraries
  # have no room for so long a name in their headers.
  preserve_rpath

  def install
    ENV["SKBUILD_CMAKE_DEFINE"] = "CMAKE_PROJECT_llama_cpp_INCLUDE=#{buildpath}/deploy/llama.cmake"
    system Formula["python@3.12"].opt_bin/"python3.12", "-m", "venv", libexec
    system libexec/"bin/pip", "install", "--constraint", "constraints.txt", "."
    bin.install_symlink libexec/"bin/reame"
  end

  service do
    run [opt_bin/"reame", "run", "smollm2-1.7b", "--serve"]
    keep_alive true
    error_log_path var/"log/reame.log"
  end

  test do
    (testpath/"prices.csv").write "Item,Price\nTea,4.50\nCake,6.00\n"
    assert_match "Price: 4.50", shell_output("#{bin}/reame condense prices.csv")
    system libexec/"bin/python", "-c", "import llama_cpp, llguidance, orjson, sentencex"
    system libexec/"bin/python", "-c", "from reame_workers.backends.nucleo.binding import core; core()"
  end
end
