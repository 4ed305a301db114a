"""Where the public files are, and what they must hash to."""

from pathlib import Path

from bagwise.encoders.cache import cache_folder

_GITHUB = "https://raw.githubusercontent.com"
ADDRESSES = {
    "MIProblems": f"{_GITHUB}/pevnak/MIProblems/11621590cc4ad6090daa607b699bf18fa0ee310b",
    "fashion-mnist": f"{_GITHUB}/zalandoresearch/fashion-mnist/master/data/fashion",
}
# Fashion-MNIST's are the MD5 sums that its makers publish; the rest are SHA-256.
HASHES = {
    "MIProblems": {
        "Musk1/data.csv": "57af961ffe77a0ae30bd37a6cfcbe235e533824454a086a8badc6d95d07221f0",
        "Musk1/bagids.csv": "643ab276290cedc26400f32d0f72cec305de9d175846b1bc72c9b0becf5e23ec",
        "Musk1/labels.csv": "38dce804e44b1b2663a838a47fb9b0560736d57f26416ca578019700fdb42aa8",
        "Elephant/data.csv": "b045013be9ca6f1e156b3e94c56310c3fae24b355f7ffa0ec4a24e7b4113838d",
        "Elephant/bagids.csv": "361c008a4e4c7bda67b7fef5618b19d5f08b77fc7cb3b5b5b590597a19095d2e",
        "Elephant/labels.csv": "c36ee12c4a067f7db184a9371491d00f0b9d3a7c2db45017d60da300c775a089",
        "Fox/data.csv": "c1003c683d4fad6b03b39652c6d7c1a73410dfe656a864371231b3726fb6339b",
        "Fox/bagids.csv": "366d5055be33ac7e2f83374975beae207f11e5194e4afe2948a486c3600b2369",
        "Fox/labels.csv": "06f3e2c676f56de8a6a94be908c3de4bbe9679f96aa70db8e0c195a671a9c55b",
        "Tiger/data.csv": "f225a9604e20ae31d62c5614f6ad6ea7cdea43ea0471fb7a7cb2d0fe9972fc6f",
        "Tiger/bagids.csv": "05f0a3a3b9cfc4c331ba16caee443c578c24836c61750f4a2736d2ab2d6cfa9c",
        "Tiger/labels.csv": "b1dcb7801102c6a85a2b2dabf05f05c2ef4f677f8c0d49ccc1f1e66db1af50c0",
        "Protein/data.csv": "89729a7b522718c998a1253cf89e5128a8d70e8ca22b956a2a43e7892fe06bb3",
        "Protein/bagids.csv": "c7edcb673f814c20dd50956a46a63dab5049d15304c16817c42e7991caf7dba8",
        "Protein/labels.csv": "c36b5b9e2fdc11039b9a9f711431a40dbdc7fb7661a47fe652b389bf7391d161",
        "CorelAfrican/data.csv": "eea86b8163b3ae2dd5bd896277e4386ac145045453cf9cbd633a13d5d47bfde6",
        "CorelAfrican/bagids.csv": "5ac0a38e2611780adf2d71e2dfa830879e257456ef47c9df6183dd5a73c3cccc",
        "CorelAfrican/labels.csv": "d305968cfd25805d419927ca5377056bb8c96eaef4191512e2e64d8ec296f846",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
}


def download(source: str, name: str) -> Path:
    """Return a file from the cache, fetching it if it is absent or has another hash."""
    import pooch

    target, url = cache_folder() / "datasets" / source / name, f"{ADDRESSES[source]}/{name}"
    try:
        pooch.retrieve(url, HASHES[source][name], target.name, target.parent)
    except ValueError as error:
        raise ValueError(
            f"The download of {url} is not the published file: its hash differs. It was not kept. "
            "Try again, as it may have been damaged on the way."
        ) from error
    except OSError as error:
        raise OSError(
            f"Cannot download {url}. Try again, or save that file as {target}. Reason: {error}"
        ) from error
    return target
