//! Remote keys that a peer on the network cannot guess.
//!
//! A key is an index with a few bits of generation, so a port that is open to the network hands out
//! its keys enciphered. The cipher is Speck with blocks of 32 bits and a secret of 64.

use fabric::Key;

#[derive(Clone)]
pub struct KeyCipher([u16; 22]);

fn round((x, y): (u16, u16), key: u16) -> (u16, u16) {
    let x = x.rotate_right(7).wrapping_add(y) ^ key;
    (x, y.rotate_left(2) ^ x)
}

impl KeyCipher {
    pub fn new(secret: u64) -> Self {
        let (mut key, mut rest) = (
            secret as u16,
            [16, 32, 48].map(|shift| (secret >> shift) as u16),
        );
        Self(std::array::from_fn(|nth| {
            let current = key;
            (rest[nth % 3], key) = round((rest[nth % 3], key), nth as u16);
            current
        }))
    }

    pub fn encode(&self, Key(plain): Key) -> Key {
        let (x, y) = self
            .0
            .into_iter()
            .fold(((plain >> 16) as u16, plain as u16), round);
        Key(u32::from(x) << 16 | u32::from(y))
    }

    #[inline(never)]
    pub fn decode(&self, Key(remote): Key) -> Key {
        let undo = |(x, y): (u16, u16), key: &u16| {
            let y = (x ^ y).rotate_right(2);
            ((x ^ key).wrapping_sub(y).rotate_left(7), y)
        };
        let (x, y) = self
            .0
            .iter()
            .rfold(((remote >> 16) as u16, remote as u16), undo);
        Key(u32::from(x) << 16 | u32::from(y))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_published_example_of_speck() {
        let (cipher, plain, remote) = (
            KeyCipher::new(0x1918_1110_0908_0100),
            Key(0x6574_694c),
            Key(0xa868_42f2),
        );
        assert_eq!(
            (cipher.encode(plain), cipher.decode(remote)),
            (remote, plain)
        );
    }
}
